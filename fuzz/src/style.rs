//! The parameters of the transports under test.

use arbitrary::Arbitrary;
use sctp_btl_proto::{ByteOrder, Carrier, Config};
use sctp_btl_sim::{Sim, Weather};

/// The carrier and the wire.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Style {
    sctp: bool,
    one_to_one: bool,
    peel_off: bool,
    classic: (bool, bool),
}

impl Style {
    /// `memory_limit`, two peers' reserves, and one message.
    pub const MOST_HELD: u64 = (64 + 2 * 4 + 32) << 10;

    pub fn carrier(self) -> Carrier {
        match (self.sctp, self.one_to_one) {
            (false, _) => Carrier::Tcp,
            (true, true) => Carrier::SctpOneToOne,
            (true, false) => Carrier::SctpOneToMany,
        }
    }

    pub fn is_classic(self) -> bool {
        self.classic == (true, true)
    }

    pub fn order(self) -> ByteOrder {
        if self.is_classic() { ByteOrder::HOST } else { ByteOrder::Big }
    }

    /// Small limits, so that a short input reaches them.
    pub fn config(self) -> Config {
        let mut config = Config::default();
        for (name, value) in [
            ("carrier", if self.sctp { "sctp" } else { "tcp" }),
            ("if_11", if self.one_to_one { "1" } else { "0" }),
            ("peel_off", if self.peel_off { "8" } else { "0" }),
            ("wire", if self.is_classic() { "classic" } else { "native" }),
            ("lanes", "2"),
            ("window", "8k"),
            ("endpoint_cache", "2k"),
            ("memory_limit", "64k"),
            ("max_message_size", "32k"),
            ("free_list_num", "1"),
            ("free_list_inc", "1"),
            ("peer_timeout", "5s"),
        ] {
            config.set(name, value).expect("these are valid");
        }
        config
    }
}

/// A calm network in which reads and writes are split as often as `seed` says.
pub fn network(seed: u8) -> Sim {
    let mut weather = Weather::default();
    weather.splits = f64::from(seed % 4) / 5.0;
    let mut sim = Sim::with_weather(seed.into(), weather);
    sim.audit();
    sim
}
