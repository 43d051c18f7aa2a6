//! What SCTP's notifications say.

use crate::sys::{address, transfer};
use sctp_btl_proto::io::{AssocId, Notice, PathState};
use socket2::Socket;
use std::net::SocketAddr;

const ASSOC_CHANGE: u16 = 0x8001;
const PEER_ADDR_CHANGE: u16 = 0x8002;
const SHUTDOWN_EVENT: u16 = 0x8005;
const PARTIAL_DELIVERY_EVENT: u16 = 0x8006;

/// The types that [`parse`] knows.
pub(crate) const KINDS: [u16; 4] =
    [ASSOC_CHANGE, PEER_ADDR_CHANGE, SHUTDOWN_EVENT, PARTIAL_DELIVERY_EVENT];

/// [`parse`] looks at no more than this many bytes.
const LONGEST: usize = 148;

/// What happened to an association.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notification {
    Up { streams: u16 },
    Restarted { streams: u16 },
    End(Notice),
    Path(SocketAddr, PathState),
}

/// Parses the notification that begins with `start`. One that did not fit the read is split, and
/// its rest is at the head of the socket's queue.
pub(crate) fn finish(
    socket: &Socket,
    start: &[u8],
    is_whole: bool,
) -> Option<(AssocId, Notification)> {
    if is_whole {
        return parse(start);
    }
    let (mut bytes, mut rest) = (start.to_vec(), [0; 1024]);
    loop {
        let piece = transfer::read_piece(socket, [&mut [], &mut rest]).ok()?;
        if bytes.len() < LONGEST {
            bytes.extend_from_slice(&rest[..piece.len]);
        }
        if piece.is_last || piece.len == 0 {
            return parse(&bytes);
        }
    }
}

/// `None` for one that is short, unknown, or of no consequence.
fn parse(bytes: &[u8]) -> Option<(AssocId, Notification)> {
    let short = |at: usize| Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let int = |at: usize| Some(i32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let (association, notice) = match short(0)? {
        ASSOC_CHANGE => {
            let notice = match short(8)? {
                0 => Notification::Up { streams: short(12)? },
                1 => {
                    Notification::End(if short(10)? == 0 { Notice::Lost } else { Notice::Aborted })
                }
                2 => Notification::Restarted { streams: short(12)? },
                3 => Notification::End(Notice::Ended),
                4 => Notification::End(Notice::Refused),
                _ => return None,
            };
            (int(16)?, notice)
        }
        PEER_ADDR_CHANGE => {
            let state = match int(136)? {
                0 | 5 => PathState::Up,
                1 => PathState::Down,
                6 => PathState::Suspect,
                _ => return None,
            };
            (int(144)?, Notification::Path(address::unpack(&bytes[8..]).next()?, state))
        }
        SHUTDOWN_EVENT => (int(8)?, Notification::End(Notice::Ended)),
        PARTIAL_DELIVERY_EVENT => (int(12)?, Notification::End(Notice::RecordCut)),
        _ => return None,
    };
    Some((AssocId(association), notice))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notification(kind: u16, body: &[&[u8]]) -> Vec<u8> {
        let body = body.concat();
        [&kind.to_ne_bytes()[..], &[0; 2], &(8 + body.len() as u32).to_ne_bytes(), &body].concat()
    }

    fn change(state: u16, cause: u16) -> Vec<u8> {
        let shorts = [state, cause, 11, 7].map(u16::to_ne_bytes).concat();
        notification(0x8001, &[&shorts, &42i32.to_ne_bytes()])
    }

    fn path(address: SocketAddr, state: i32) -> Vec<u8> {
        let ints = [state, 0, 42].map(i32::to_ne_bytes).concat();
        notification(0x8002, &[&address::store(address), &ints])
    }

    fn known() -> Vec<(Vec<u8>, Notification)> {
        let (v4, v6) = ("10.0.0.2:7".parse().unwrap(), "[fd00::2]:7".parse().unwrap());
        vec![
            (change(0, 0), Notification::Up { streams: 11 }),
            (change(1, 0), Notification::End(Notice::Lost)),
            (change(1, 12u16.to_be()), Notification::End(Notice::Aborted)),
            (change(2, 0), Notification::Restarted { streams: 11 }),
            (change(3, 0), Notification::End(Notice::Ended)),
            (change(4, 0), Notification::End(Notice::Refused)),
            (path(v4, 0), Notification::Path(v4, PathState::Up)),
            (path(v6, 1), Notification::Path(v6, PathState::Down)),
            (path(v6, 5), Notification::Path(v6, PathState::Up)),
            (path(v4, 6), Notification::Path(v4, PathState::Suspect)),
            (notification(0x8005, &[&42i32.to_ne_bytes()]), Notification::End(Notice::Ended)),
            (
                notification(0x8006, &[&[0; 4], &42i32.to_ne_bytes()]),
                Notification::End(Notice::RecordCut),
            ),
        ]
    }

    #[test]
    fn each_known_notification_is_read() {
        for (bytes, notice) in known() {
            assert!(bytes.len() <= LONGEST);
            assert_eq!(parse(&bytes), Some((AssocId(42), notice)));
        }
    }

    #[test]
    fn one_that_is_cut_short_is_ignored() {
        for (bytes, _) in known() {
            assert!((0..bytes.len()).all(|len| parse(&bytes[..len]).is_none()));
        }
    }

    #[test]
    fn unknown_types_and_states_are_ignored() {
        assert_eq!(parse(&notification(0x80ff, &[&[0; 200]])), None);
        assert_eq!(parse(&change(9, 0)), None);
        assert_eq!(parse(&path("10.0.0.2:7".parse().unwrap(), 4)), None);
    }
}
