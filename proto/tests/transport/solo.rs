//! One transport whose only connection the test plays the other end of.

use crate::net::{Node, PORT, config, host};
use sctp_btl_proto::io::{Action, AssocId, Input, Link, LinkInfo, Origin};
use sctp_btl_proto::parts::Header;
use sctp_btl_proto::*;
use std::net::SocketAddr;

pub(crate) fn name_bytes(name: Name) -> Vec<u8> {
    [name.job.to_be_bytes(), name.rank.to_be_bytes()].concat()
}

pub(crate) fn header(tag: u8, kind: u8, count: u16, size: u64, order: ByteOrder) -> Vec<u8> {
    Header { tag, kind, count, spare: 0, size }.encode(order).into()
}

pub(crate) fn unhex(text: &str) -> Vec<u8> {
    let byte = |i| u8::from_str_radix(&text[i..i + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

pub(crate) struct Solo {
    pub(crate) node: Node,
    pub(crate) peer: PeerId,
    pub(crate) info: LinkInfo,
    pub(crate) link: Link,
    pub(crate) actions: Vec<Action>,
}

impl Solo {
    pub(crate) fn new(
        wire: &str,
        carrier: Carrier,
        me: Name,
        peer: Name,
        orders: [ByteOrder; 2],
    ) -> Solo {
        let if_11 = if carrier == Carrier::SctpOneToMany { "0" } else { "1" };
        let family = if carrier.is_sctp() { "sctp" } else { "tcp" };
        let config =
            config(&[("wire", wire), ("carrier", family), ("if_11", if_11), ("peel_off", "0")]);
        let mut host = host(0, &["eth0=10.0.0.1/24"], &config);
        (host.name, host.byte_order) = (me, orders[0]);
        let mut node = Node::new(config, host);
        let card = Card::new(peer, [SocketAddr::from(([10, 0, 0, 2], PORT))]);
        let peer = node.add_peer(&card.with_byte_order(orders[1])).unwrap();
        Solo {
            node,
            peer,
            info: LinkInfo::new(carrier),
            link: Link::Shared(AssocId(3)),
            actions: Vec::new(),
        }
    }

    pub(crate) fn classic(carrier: Carrier, me: Name, peer: Name) -> Solo {
        Solo::new("classic", carrier, me, peer, [ByteOrder::Little; 2])
    }

    /// A call comes in.
    pub(crate) fn called(mut self) -> Solo {
        self.call();
        self
    }

    pub(crate) fn call(&mut self) {
        match self.link {
            Link::Shared(AssocId(id)) if self.info.carrier == Carrier::SctpOneToMany => {
                self.link = Link::Shared(AssocId(id + 1));
                self.tell(Input::Up(self.link, self.info));
            }
            _ => self.link = Link::Own(self.node.accept(Time::ZERO, self.info)),
        }
    }

    /// Its own dial succeeds.
    pub(crate) fn dialled(mut self) -> Solo {
        self.node.connect(self.peer).unwrap();
        let Some(Action::Dial { conn, .. }) = self.node.poll_action(Time::ZERO) else {
            panic!("no dial")
        };
        if self.info.carrier == Carrier::SctpOneToMany {
            self.tell(Input::Dialled { conn, association: AssocId(3) });
        } else {
            self.link = Link::Own(conn);
        }
        self.tell(Input::Up(self.link, self.info));
        self
    }

    pub(crate) fn tell(&mut self, input: Input) {
        self.node.handle(Time::ZERO, input).unwrap();
    }

    pub(crate) fn read(&mut self, bytes: &[u8]) {
        self.node.read(Time::ZERO, Origin::record(self.link, 0), bytes, usize::MAX);
    }

    /// Takes its events and actions, and returns its writes.
    pub(crate) fn drain(&mut self) -> Vec<Vec<u8>> {
        let mut writes = Vec::new();
        while self.node.has_output() || self.node.has_events() {
            self.actions.extend(self.node.poll_action(Time::ZERO));
            if let Some(offer) = self.node.poll_transmit() {
                assert_eq!(offer.stream(), 0);
                writes.push(offer.slices().collect::<Vec<_>>().concat());
                offer.sent(usize::MAX);
            }
            let event = self.node.poll_event();
            self.node.events.extend(event);
        }
        writes
    }
}
