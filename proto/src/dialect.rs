//! What the `wire` parameter changes above a connection.

use crate::config::store::Config;
use crate::config::typed::Wire;
use crate::wire::classic;
use crate::wire::lane::WireLane;

#[derive(Debug)]
pub(crate) struct Dialect {
    pub(crate) lanes: usize,
    /// The longest message to send, and the parameter that says so.
    pub(crate) largest_send: (u64, &'static str),
    pub(crate) largest_arrival: u64,
    /// The lane that our puts, gets and atomics take.
    pub(crate) request_lane: WireLane,
    /// The peer answers what we send: with credit, acknowledgements and replies. Without that
    /// there are no gets, atomics or probes, and a put names an address instead of a key.
    pub(crate) has_answers: bool,
}

impl Dialect {
    pub(crate) fn new(config: &Config) -> Dialect {
        let native = Dialect {
            lanes: config.lanes(),
            largest_send: (config.max_message_size(), "btl_sctp_max_message_size"),
            largest_arrival: config.max_message_size().min(isize::MAX as u64 / 2),
            request_lane: WireLane::REQUESTS,
            has_answers: true,
        };
        let frame = config.max_send_size() as u64;
        match config.wire() {
            Wire::Native => native,
            Wire::Classic => Dialect {
                lanes: 1,
                largest_send: native.largest_send.min((frame, "btl_sctp_max_send_size")),
                largest_arrival: native.largest_arrival.min(classic::MAX_SEND.max(frame)),
                request_lane: WireLane::user(0),
                has_answers: false,
            },
        }
    }
}
