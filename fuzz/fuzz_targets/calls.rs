//! API calls and carrier events in any order, true or not, on two transports that a wire can join.
//! Nothing panics, each operation ends once, and close ends.
#![no_main]

use arbitrary::Arbitrary;
use sctp_btl_fuzz::{Number, Style};
use sctp_btl_proto::io::{Action, AssocId, Input, Link, LinkInfo, Origin};
use sctp_btl_proto::{
    Auth, Buffer, Bytes, Card, Carrier, Config, Event, Host, Interface, Lane, Name, PeerId,
    RegionId, Remote, Rights, Span, Time, Transport,
};
use std::time::Duration;

#[derive(Arbitrary, Debug)]
enum Call {
    /// A few honest rounds of both drivers.
    Serve(u8),
    Wait(u8),
    Add(Option<Card>),
    Remove(PeerId),
    AcceptAny(bool),
    Connect(PeerId),
    Probe(PeerId, Carrier),
    Pause(PeerId, bool),
    Inspect(Lane),
    Send(PeerId, u8, u16, bool),
    Borrow(PeerId, u16),
    SendBorrowed(PeerId, u16),
    Register(u16, Rights, Option<Number>),
    Deregister(RegionId),
    Put(PeerId, Vec<(Number, u16)>),
    Get(PeerId, Number, RegionId, Number, u16),
    Atomic(PeerId, Number, bool),
    Close(u8),
    Event,
    Accept(LinkInfo),
    Handle(Input),
    Action,
    Transmit(Outcome),
    Receive(Origin, Vec<u8>, bool),
}

#[derive(Arbitrary, Debug)]
enum Outcome {
    Dropped,
    Sent(u16),
    Blocked,
    Failed,
    Held,
}

struct Side {
    transport: Transport,
    buffers: Vec<Buffer>,
    /// The key of its newest region.
    key: Remote,
    in_progress: u64,
}

struct Pair {
    sides: [Side; 2],
    now: Time,
    wires: Vec<[Link; 2]>,
}

impl Side {
    fn new(config: Config, rank: u8, sctp: bool) -> Side {
        let interface =
            |rail| Interface::new(format!("eth{rail}"), [10, rail, 0, 1 + rank].into(), 24);
        let mut host = Host::new(Name::new(1, rank.into()), 7000, [0, 1].map(interface));
        host.sctp = sctp;
        let transport = Transport::new(config, host, Auth::key("key"), [rank; 32]).unwrap();
        Side { transport, buffers: Vec::new(), key: Remote::classic(0), in_progress: 0 }
    }

    fn take_event(&mut self) -> bool {
        match self.transport.poll_event() {
            Some(Event::Sent { range, .. }) => self.in_progress -= range.end - range.start,
            Some(Event::Done { .. }) => self.in_progress -= 1,
            Some(Event::Messages(batch)) => assert_eq!(batch.iter().count(), batch.len()),
            other => return other.is_some(),
        }
        true
    }

    /// The calls that begin an operation.
    fn submit(&mut self, call: Call, key: Remote) -> bool {
        let transport = &mut self.transport;
        match call {
            Call::Send(peer, lane, len, in_place) => {
                let (lane, body) = (peer.lane(lane % 3), Bytes::from(vec![1; len.into()]));
                match in_place {
                    true => transport.send_bytes(lane, 0, b"head", &body).is_ok(),
                    false => transport.send(lane, 0, &[&body]).is_ok(),
                }
            }
            Call::SendBorrowed(peer, len) => self.buffers.pop().is_some_and(|mut buffer| {
                buffer.truncate(len.into());
                transport.send_buffer(peer.lane(0), 0, buffer).is_ok()
            }),
            Call::Put(peer, spans) => {
                let data: Vec<Bytes> = spans.iter().map(|it| vec![2; it.1.into()].into()).collect();
                let spans: Vec<_> =
                    spans.iter().map(|it| Span::new(it.0.value(), it.1.into())).collect();
                transport.put(peer, key, &spans, &data).is_ok()
            }
            Call::Get(peer, from, region, into, len) => {
                let [from, into] = [from, into].map(|at| [Span::new(at.value(), len.into())]);
                transport.get(peer, key, &from, region, &into).is_ok()
            }
            Call::Atomic(peer, at, true) => transport.fetch_add(peer, key, at.value(), 1).is_ok(),
            Call::Atomic(peer, at, _) => {
                transport.compare_swap(peer, key, at.value(), 0, 1).is_ok()
            }
            _ => unreachable!("Pair::call takes the others"),
        }
    }

    fn transmit(&mut self, outcome: Outcome) {
        let Some(offer) = self.transport.poll_transmit() else { return };
        let size = offer.size();
        match outcome {
            Outcome::Dropped => {}
            Outcome::Sent(short) => offer.sent(size.saturating_sub(short.into())),
            Outcome::Blocked => offer.blocked(),
            Outcome::Failed => offer.failed(),
            Outcome::Held => assert_eq!(offer.hold().slices().flatten().count(), size),
        }
    }

    fn read(&mut self, now: Time, origin: Origin, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let Ok(mut buffer) = self.transport.recv_buf(origin.link.socket()) else { return };
            let before = bytes.len();
            for slice in buffer.slices() {
                let (piece, rest) = bytes.split_at(slice.len().min(bytes.len()));
                slice[..piece.len()].copy_from_slice(piece);
                bytes = rest;
            }
            buffer.filled(now, origin, before - bytes.len());
        }
    }
}

impl Pair {
    fn call(&mut self, index: usize, call: Call) {
        let (now, other) = (self.now, &self.sides[1 - index]);
        let (card, key) = (other.transport.card().clone(), other.key);
        let side = &mut self.sides[index];
        let transport = &mut side.transport;
        match call {
            Call::Serve(rounds) => {
                (0..=rounds % 12).for_each(|round| self.serve(usize::from(round % 2) ^ index))
            }
            Call::Wait(bits) => {
                self.now = now + Duration::from_micros(1 << (bits % 28));
                let _ = transport.handle(self.now, Input::Timeout);
            }
            Call::Add(other) => drop(transport.add_peer(&other.unwrap_or(card))),
            Call::Remove(peer) => drop(transport.remove_peer(peer)),
            Call::AcceptAny(on) => transport.accept_any(on),
            Call::Connect(peer) => drop(transport.connect(peer)),
            Call::Probe(peer, carrier) => {
                _ = transport.probe(peer, card.addresses().next().unwrap(), carrier);
            }
            Call::Pause(peer, true) => drop(transport.pause(peer)),
            Call::Pause(peer, false) => drop(transport.unpause(peer)),
            Call::Inspect(lane) => {
                drop((transport.status(lane.peer), transport.written(lane), transport.usage()))
            }
            Call::Borrow(peer, len) => side.buffers.extend(transport.buffer(peer, len.into())),
            Call::Register(len, rights, address) => {
                let memory = Box::new(vec![0; len.into()]);
                (_, side.key) = match address {
                    Some(address) => transport.register_at(address.value(), memory, rights),
                    None => transport.register(memory, rights),
                };
            }
            Call::Deregister(region) => drop(transport.deregister(region)),
            Call::Close(millis) => transport.close(now + Duration::from_millis(millis.into())),
            Call::Event => drop(side.take_event()),
            Call::Accept(info) => drop(transport.accept(now, info)),
            Call::Handle(input) => drop(transport.handle(now, input)),
            Call::Action => drop(transport.poll_action(now)),
            Call::Transmit(outcome) => side.transmit(outcome),
            Call::Receive(origin, bytes, true) => {
                _ = transport.receive(now, origin, bytes.into());
            }
            Call::Receive(origin, bytes, false) => side.read(now, origin, &bytes),
            call => side.in_progress += u64::from(side.submit(call, key)),
        }
    }

    fn serve(&mut self, index: usize) {
        while let Some(action) = self.sides[index].transport.poll_action(self.now) {
            self.act(index, action);
        }
        for _ in 0..16 {
            let Some(offer) = self.sides[index].transport.poll_transmit() else { break };
            let (link, stamp) = (offer.link(), offer.stamp());
            let bytes = offer.slices().collect::<Vec<_>>().concat();
            offer.sent(bytes.len());
            if let Some(wire) = self.wires.iter().rfind(|wire| wire[index] == link) {
                self.sides[1 - index].read(
                    self.now,
                    Origin::record(wire[1 - index], stamp),
                    &bytes,
                );
            }
        }
    }

    fn act(&mut self, index: usize, action: Action) {
        let now = self.now;
        let [near, far] = self.sides.get_disjoint_mut([index, 1 - index]).unwrap();
        let (near, far) = (&mut near.transport, &mut far.transport);
        match action {
            Action::Dial { conn, carrier, .. } => {
                let (info, association) =
                    (LinkInfo::new(carrier), AssocId(self.wires.len() as i32));
                let mut wire = [Link::Shared(association); 2];
                if carrier == Carrier::SctpOneToMany {
                    let _ = near.handle(now, Input::Dialled { conn, association });
                    let _ = far.handle(now, Input::Up(wire[0], info));
                } else {
                    (wire[index], wire[1 - index]) =
                        (Link::Own(conn), Link::Own(far.accept(now, info)));
                }
                let _ = near.handle(now, Input::Up(wire[index], info));
                self.wires.push(wire);
            }
            Action::PeelOff { conn, association, .. } => {
                let _ = near.handle(now, Input::Peeled(conn));
                let peeled =
                    self.wires.iter_mut().filter(|it| it[index] == Link::Shared(association));
                peeled.for_each(|wire| wire[index] = Link::Own(conn));
            }
            Action::Abort(link) | Action::Shutdown(link) => {
                for wire in self.wires.iter().filter(|wire| wire[index] == link) {
                    let _ =
                        far.handle(now, Input::Down(wire[1 - index], sctp_btl_proto::Fault::Reset));
                }
            }
            _ => {}
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (Style, Option<Config>, u8, Vec<(bool, Call)>)| {
    let (style, config, warm_up, calls) = input;
    let config = config.unwrap_or_else(|| style.config());
    let sides = [0, 1].map(|rank| Side::new(config.clone(), rank, style.carrier().is_sctp()));
    let mut pair = Pair { sides, now: Time::ZERO, wires: Vec::new() };
    for index in 0..2 {
        pair.call(index, Call::Add(None));
        pair.call(index, Call::Register(9000, Rights::ALL, None));
    }
    if let Some(peer) = pair.sides[0].transport.peer(Name::new(1, 1)) {
        pair.call(0, Call::Connect(peer));
        pair.call(0, Call::Serve(warm_up));
    }
    calls.into_iter().for_each(|(second, call)| pair.call(second.into(), call));

    let now = pair.now + Duration::from_secs(1);
    for side in &mut pair.sides {
        side.buffers.clear();
        side.transport.close(now);
        for _ in 0..3 {
            let _ = side.transport.handle(now, Input::Timeout);
            while side.transport.poll_action(now).is_some() {}
            while side.take_event() {}
        }
        assert!(side.transport.is_closed());
        assert_eq!((side.in_progress, side.transport.usage().operations), (0, 0));
    }
});
