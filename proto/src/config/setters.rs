//! A typed setter for each parameter that a Rust program has use for.

use super::error::ConfigError;
use super::store::Config;
use super::table::Key;
use super::typed::{CarrierChoice, Encrypt, Wire};
use super::value::NO_NUMBER;
use alloc::string::ToString;
use core::time::Duration;

macro_rules! setters {
    ($($setter:ident $getter:ident $key:ident: $kind:ty => $number:expr;)*) => {
        /// Each takes what its getter gives, and checks it as [`set`](Self::set) does. Times are
        /// rounded up to a millisecond.
        ///
        /// ```
        /// let mut config = sctp_btl_proto::Config::default();
        /// config.set_lanes(2)?.set_peer_timeout(core::time::Duration::from_secs(5))?;
        /// assert!(config.set_lanes(0).is_err());
        /// # Ok::<(), sctp_btl_proto::ConfigError>(())
        /// ```
        impl Config {$(
            #[doc = concat!("Sets [`", stringify!($getter), "`](Self::", stringify!($getter), ").")]
            pub fn $setter(&mut self, value: $kind) -> Result<&mut Config, ConfigError> {
                let parameter = Key::$key.parameter();
                self.set(parameter.name(), &parameter.kind.format($number(value)))?;
                Ok(self)
            }
        )*}
    };
}

setters! {
    set_if_11 if_11 If11: bool => u64::from;
    set_carrier carrier Carrier: CarrierChoice => |choice| choice as u64;
    set_wire wire Wire: Wire => |wire| wire as u64;
    set_encrypt encrypt Encrypt: Encrypt => |choice| choice as u64;
    set_paths paths Paths: usize => size;
    set_port_min port_min PortMin: u16 => u64::from;
    set_port_range port_range PortRange: u16 => u64::from;
    set_sndbuf sndbuf Sndbuf: usize => size;
    set_rcvbuf rcvbuf Rcvbuf: usize => size;
    set_use_nagle use_nagle UseNagle: bool => u64::from;
    set_peel_off peel_off PeelOff: Option<usize> => count;
    set_endpoint_cache endpoint_cache EndpointCache: usize => size;
    set_eager_limit eager_limit EagerLimit: usize => size;
    set_max_send_size max_send_size MaxSendSize: usize => size;
    set_max_message_size max_message_size MaxMessageSize: u64 => u64::from;
    set_lanes lanes Lanes: usize => size;
    set_window window Window: u64 => u64::from;
    set_send_queue send_queue SendQueue: u64 => u64::from;
    set_memory_limit memory_limit MemoryLimit: u64 => u64::from;
    set_free_list_num free_list_num FreeListNum: usize => size;
    set_free_list_inc free_list_inc FreeListInc: usize => size;
    set_free_list_max free_list_max FreeListMax: Option<usize> => count;
    set_path_timeout path_timeout PathTimeout: Duration => millis;
    set_dial_timeout dial_timeout DialTimeout: Duration => millis;
    set_peer_timeout peer_timeout PeerTimeout: Duration => millis;
}

impl Config {
    /// Sets [`disable_family`](Self::disable_family).
    pub fn set_disable_family(&mut self, value: Option<u8>) -> Result<&mut Config, ConfigError> {
        self.set(Key::DisableFamily.parameter().name(), &value.unwrap_or(0).to_string())?;
        Ok(self)
    }
}

fn size(size: usize) -> u64 {
    size as u64
}

fn count(count: Option<usize>) -> u64 {
    count.map_or(NO_NUMBER, size)
}

fn millis(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
