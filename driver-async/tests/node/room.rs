//! What one peer, or a dropped future, can make a node hold or wait for. On the simulator.

use crate::support::{LIMIT, Settings, config, next_message, pattern};
use futures::FutureExt;
use sctp_btl_async::sim::{NodeId, Simulation};
use sctp_btl_async::{Bytes, Node, Peer, Rights, Span};
use std::sync::Arc;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

fn add_receiver(simulation: &mut Simulation, settings: Settings) -> (NodeId, Node) {
    let id = simulation.add_node(config(settings), async |_| {}).unwrap();
    simulation.node(id).accept_any(true);
    (id, simulation.node(id))
}

fn add_sender(simulation: &mut Simulation, to: &Node) -> (NodeId, Peer) {
    let id = simulation.add_node(config(&[]), async |_| {}).unwrap();
    let peer = simulation.node(id).add_peer(to.card()).unwrap();
    simulation.run_until(LIMIT, peer.connect()).unwrap().unwrap();
    (id, peer)
}

#[test]
fn senders_wait_when_those_that_have_left_are_unread() {
    let mut simulation = Simulation::new(1);
    let (_, collector) = add_receiver(&mut simulation, &[("memory_limit", "128m")]);
    let mut delivered = 0;
    for _ in 0..120 {
        let (worker, peer) = add_sender(&mut simulation, &collector);
        while let Some(sent) = simulation.run_until(SECOND, peer.send(0, 0, pattern(16_000))) {
            simulation.run_until(LIMIT, sent.unwrap().delivered()).unwrap().unwrap();
            delivered += 1;
        }
        simulation.run_until(LIMIT, simulation.node(worker).close(LIMIT)).unwrap();
    }
    assert!((120..(32 << 20) / 16_000).contains(&delivered), "{delivered} messages");
    for _ in 0..delivered {
        assert!(
            simulation.run_until(LIMIT, next_message(&collector)).unwrap().data == pattern(16_000)
        );
    }
}

#[test]
fn a_frozen_peers_offer_holds_up_no_other() {
    let mut simulation = Simulation::new(2);
    let (id, receiver) = add_receiver(&mut simulation, &[("memory_limit", "8m")]);
    let [(frozen, slow), (_, quick)] = [(); 2].map(|()| add_sender(&mut simulation, &receiver));
    simulation.network(|network| network.hold(id, frozen));
    let mut stuck = Box::pin(slow.send(0, 1, pattern(3 << 20)));
    assert!(simulation.run_until(SECOND / 10, &mut stuck).is_none());
    simulation.run_until(SECOND, quick.send(0, 2, pattern(3 << 20))).unwrap().unwrap();
    assert_eq!(simulation.run_until(LIMIT, next_message(&receiver)).unwrap().tag, 2);
    simulation.network(|network| network.release(id, frozen));
    simulation.run_until(LIMIT, stuck).unwrap().unwrap();
    assert_eq!(simulation.run_until(LIMIT, next_message(&receiver)).unwrap().tag, 1);
}

#[test]
fn dropped_puts_do_not_pile_up_behind_a_frozen_peer() {
    let mut simulation = Simulation::new(3);
    let (id, target) = add_receiver(&mut simulation, &[]);
    let (_, peer) = add_sender(&mut simulation, &target);
    let region = target.register(vec![0u8; 2000], Rights::ALL);
    simulation.network(|network| network.pause(id));
    let data: Arc<[u8]> = [7; 2000].into();
    for _ in 0..5000 {
        assert!(
            peer.put(region.key(), 0, Bytes::from_owner(data.clone())).now_or_never().is_none()
        );
    }
    assert!(Arc::strong_count(&data) < 1100, "{} are held", Arc::strong_count(&data));
}

#[test]
fn a_transfer_dropped_at_any_moment_leaves_the_peer_sound() {
    const LEN: usize = 1_200_000;
    let mut simulation = Simulation::new(4);
    let (_, receiver) = add_receiver(&mut simulation, &[("window", "64k")]);
    let (_, peer) = add_sender(&mut simulation, &receiver);
    let region = receiver.register(pattern(LEN).to_vec(), Rights::ALL);
    let mut outcomes = [0; 2];
    for doubling in 0..22 {
        let patience = Duration::from_micros(1 << doubling);
        simulation.run_until(patience, peer.put(region.key(), 0, pattern(LEN)));
        simulation.run_until(patience, peer.get(region.key(), Span::new(0, LEN as u64)));
        simulation.run_until(patience, peer.send(0, 1, pattern(LEN)));
        simulation.run_for(SECOND);
        let arrived = simulation.run_until(SECOND, next_message(&receiver));
        outcomes[usize::from(arrived.is_some())] += 1;
        assert!(arrived.is_none_or(|message| message.data == pattern(LEN)));
        let whole = simulation.run_until(LIMIT, peer.get(region.key(), Span::new(0, LEN as u64)));
        assert!(whole == Some(Ok(pattern(LEN))));
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
}
