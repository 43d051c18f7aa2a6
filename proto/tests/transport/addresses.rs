use crate::net::{Net, Node, config, host, pattern};
use sctp_btl_proto::io::Input;
use sctp_btl_proto::*;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

const TWO_RAILS: [&[&str]; 2] =
    [&["a=10.1.0.1/24", "b=10.2.0.1/24"], &["b=10.2.0.2/24", "a=10.1.0.2/24"]];

fn nodes(hosts: &[&[&str]], settings: &[(&str, &str)]) -> Net {
    let config = config(settings);
    let node = |(rank, interfaces): (u32, &&[&str])| {
        Node::new(config.clone(), host(rank, interfaces, &config))
    };
    Net::of((0..).zip(hosts).map(node).collect())
}

fn addresses(texts: &[&str]) -> Vec<SocketAddr> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

/// The mebibytes that node 0 writes from each address for a put of 12.
fn stripes(hosts: &[&[&str]], settings: &[(&str, &str)]) -> Vec<(String, usize)> {
    let mut net = nodes(hosts, settings).introduced();
    let (region, remote) = net.nodes[1].register(Box::new(vec![0; 12 << 20]), Rights::WRITE);
    let peer = net.peer(0, 1);
    net.nodes[0].put(peer, remote, &[Span::new(0, 12 << 20)], &[pattern(12 << 20).into()]).unwrap();
    net.settle();
    assert!(net.nodes[1].memory(region).unwrap() == pattern(12 << 20));
    let mut bytes = BTreeMap::new();
    for write in net.writes.iter().filter(|write| write.from.node == 0) {
        *bytes.entry(write.from.address.to_string()).or_insert(0) += write.bytes.len();
    }
    bytes.into_iter().map(|(address, bytes)| (address, bytes >> 20)).collect()
}

#[test]
fn bulk_is_striped_by_bandwidth() {
    let shares = |a, b| vec![("10.1.0.1".to_string(), a), ("10.2.0.1".to_string(), b)];
    assert_eq!(stripes(&TWO_RAILS, &[]), shares(6, 6));
    assert_eq!(stripes(&TWO_RAILS, &[("bandwidth_b", "300")]), shares(3, 9));
    assert_eq!(stripes(&TWO_RAILS, &[("bandwidth_b", "300"), ("bandwidth", "600")]), shares(8, 4));
    assert_eq!(stripes(&TWO_RAILS, &[("carrier", "sctp"), ("if_11", "1")]), shares(6, 6));
    assert_eq!(stripes(&TWO_RAILS, &[("carrier", "sctp")]).len(), 1, "the kernel picks the path");
}

#[test]
fn an_interface_with_two_addresses_is_one_rail() {
    let hosts: [&[&str]; 2] =
        [&["a=10.1.0.1/24", "a=fd00::1/64"], &["a=10.1.0.2/24", "a=fd00::2/64"]];
    assert_eq!(stripes(&hosts, &[]), [("10.1.0.1".to_string(), 12)]);
}

#[test]
fn messages_take_the_rail_of_lowest_latency() {
    for (settings, expected) in [
        (&[][..], "10.1.0.2:5000"),
        (&[("latency_b", "50")], "10.2.0.2:5000"),
        (&[("latency_b", "50"), ("latency", "10")], "10.1.0.2:5000"),
    ] {
        let mut net = nodes(&TWO_RAILS, settings).introduced();
        net.send(0, 1, b"").unwrap();
        net.settle();
        assert_eq!(net.dials.len(), 1);
        assert_eq!(net.dials[0].1, addresses(&[expected]));
    }
}

#[test]
fn both_sides_claim_the_same_pairs_with_no_common_subnet() {
    let hosts: [&[&str]; 2] =
        [&["a=10.1.0.1/24", "b=10.2.0.1/24"], &["a=10.3.0.1/24", "b=10.4.0.1/24", "c=10.2.0.2/24"]];
    let pairs = [0, 1].map(|from| {
        let mut net = nodes(&hosts, &[]).introduced();
        let peer = net.peer(from, 1 - from);
        let (_, remote) = net.nodes[1 - from].register(Box::new(vec![0; 1 << 20]), Rights::WRITE);
        net.nodes[from]
            .put(peer, remote, &[Span::new(0, 1 << 20)], &[pattern(1 << 20).into()])
            .unwrap();
        net.settle();
        net.links
            .iter()
            .map(|ends| format!("{} {}", ends[from].address, ends[1 - from].address))
            .collect::<Vec<_>>()
    });
    assert_eq!(pairs, [["10.2.0.1 10.2.0.2", "10.1.0.1 10.3.0.1"]; 2]);
}

#[test]
fn an_address_that_both_hosts_own_is_never_dialled() {
    let hosts: [&[&str]; 2] =
        [&["docker0=172.17.0.1/16", "a=10.1.0.1/24"], &["docker0=172.17.0.1/16", "a=10.1.0.2/24"]];
    for carrier in ["tcp", "sctp"] {
        let mut net = nodes(&hosts, &[("carrier", carrier)]).introduced();
        net.nodes[1].close(Time::ZERO);
        net.send(0, 1, b"").unwrap();
        net.settle();
        assert!(
            net.dials.len() > 2
                && net.dials.iter().all(|dial| dial.1 == addresses(&["10.1.0.2:5000"]))
        );
        let theirs: Vec<_> = net.nodes[1].card().addresses().collect();
        assert_eq!(net.nodes[0].host().twins(&theirs), addresses(&["172.17.0.1:5000"]));
        assert_eq!(net.nodes[1].host().twins(&theirs), []);
    }
}

#[test]
fn a_peer_that_cannot_be_reached_is_refused_with_the_reason() {
    let hosts: [&[&str]; 4] = [
        &["a=10.1.0.1/24", "a=fd00::1/64"],
        &["a=fe80::1/64"],
        &["lo=127.0.0.1/8"],
        &["a=10.1.0.2/24"],
    ];
    let mut net = nodes(&hosts, &[]);
    let cards: Vec<Card> = net.nodes.iter().map(|node| node.card().clone()).collect();
    let sctp_only = nodes(&hosts, &[("carrier", "sctp")]).nodes[3].card().clone();
    let node = &mut net.nodes[0];
    assert_eq!(node.add_peer(&cards[0]), Err(PeerError::OwnName(Name::new(1, 0))));
    assert_eq!(node.add_peer(&cards[1]), Err(PeerError::NoUsableAddress(Name::new(1, 1))));
    assert_eq!(node.add_peer(&cards[2]), Err(PeerError::NoUsableAddress(Name::new(1, 2))));
    assert_eq!(node.add_peer(&sctp_only), Err(PeerError::NoCommonCarrier(Name::new(1, 3))));
}

#[test]
fn another_process_at_the_address_gets_nothing_and_is_named() {
    for carrier in ["tcp", "sctp"] {
        let mut net = nodes(
            &[&["a=10.1.0.1/24"], &["a=10.1.0.2/24"], &["a=10.1.0.3/24"]],
            &[("carrier", carrier)],
        )
        .introduced();
        let listed = |texts| Card::new(Name::new(1, 1), addresses(texts));
        net.nodes[0].add_peer(&listed(&["10.1.0.3:5000"])).unwrap();
        net.send(0, 1, b"lost").unwrap();
        net.settle();
        let failure = net.nodes[0].failure().unwrap();
        assert_eq!(
            (failure.name, failure.cause),
            (Name::new(1, 1), Cause::Unreachable(Fault::WrongName(Name::new(1, 2))))
        );
        net.nodes[0].add_peer(&listed(&["10.1.0.3:5000", "10.1.0.2:5000"])).unwrap();
        net.send(0, 1, b"found").unwrap();
        net.run(Duration::from_secs(1));
        assert_eq!(net.nodes[1].messages(), [(0, 1, b"found".to_vec())]);
        assert!(net.nodes[2].messages().is_empty());
    }
}

#[test]
fn a_probe_reports_each_address_and_opens_no_session() {
    let mut net = Net::new(3, &[]);
    let peer = net.peer(0, 1);
    for address in addresses(&["10.0.0.2:5000", "10.0.0.3:5000", "10.0.0.9:5000"]) {
        net.nodes[0].probe(peer, address, Carrier::Tcp).unwrap();
        net.settle();
    }
    let results = net.nodes[0].events.iter().map(|event| match event {
        Event::Probed { result, .. } => result.map(drop),
        other => panic!("{other:?}"),
    });
    assert!(results.eq([
        Ok(()),
        Err(Fault::WrongName(Name::new(1, 2))),
        Err(Fault::ConnectionRefused)
    ]));
    assert!(net.nodes[1].events.is_empty() && net.links.is_empty());
}

#[test]
fn a_probe_s_time_runs_from_its_dial() {
    let mut net = Net::new(2, &[]);
    let (peer, address) = (net.peer(0, 1), addresses(&["10.0.0.2:5000"])[0]);
    let after_computing = net.now + Duration::from_secs(3600);
    let node = &mut net.nodes[0];
    node.probe(peer, address, Carrier::Tcp).unwrap();
    assert!(node.poll_action(after_computing).is_some());
    assert_eq!(node.poll_timeout(), Some(after_computing + node.config().dial_timeout()));
}

#[test]
fn half_a_put_on_a_second_rail_does_not_pin_its_region_for_ever() {
    let mut net = nodes(&TWO_RAILS, &[("carrier", "tcp")]).introduced();
    let peer = net.peer(0, 1);
    let (region, remote) = net.nodes[1].register(Box::new(vec![0u8; 1 << 20]), Rights::ALL);
    let put = |net: &mut Net| {
        net.nodes[0].put(peer, remote, &[Span::new(0, 1 << 20)], &[vec![1; 1 << 20].into()])
    };
    put(&mut net).unwrap();
    net.settle();

    // The origin's host dies with the start of each rail's share delivered, and comes back.
    put(&mut net).unwrap();
    let rails = std::mem::take(&mut net.links);
    for [near, far] in &rails {
        let offer = net.nodes[0].poll_transmit().unwrap();
        assert_eq!(offer.link(), near.link);
        let start = offer.slices().collect::<Vec<_>>().concat()[..1000].to_vec();
        offer.blocked();
        net.nodes[1].read(net.now, io::Origin::record(far.link, 0), &start, usize::MAX);
    }
    net.nodes[0] = nodes(&TWO_RAILS, &[("carrier", "tcp")]).introduced().nodes.remove(0);
    net.nodes[1].deregister(region).unwrap();
    for [_, far] in rails {
        net.tell(1, Input::Down(far.link, Fault::TimedOut));
        net.settle();
    }
    assert!(net.nodes[1].changes().contains(&PeerChange::Restarted));
    assert!(net.nodes[1].events.iter().any(|event| matches!(event, Event::Released { .. })));
}

#[test]
fn an_accepted_name_that_reached_only_a_second_rail_is_forgotten() {
    for reset in [false, true] {
        let mut net = nodes(&TWO_RAILS, &[("carrier", "tcp")]).introduced();
        let (peer, guest) = (net.peer(0, 1), net.peer(1, 0));
        net.nodes[1].remove_peer(guest).unwrap();
        net.nodes[1].accept_any(true);
        let data = [vec![1; 1 << 20].into()];
        net.nodes[0].put(peer, Remote::classic(0), &[Span::new(0, 1 << 20)], &data).unwrap();
        let _first_rail_s_dial = net.nodes[0].poll_action(Time::ZERO);
        net.settle();
        assert!(net.nodes[1].peer(Name::new(1, 0)).is_some());
        if reset {
            net.reset_links();
        }
        net.nodes[0].remove_peer(peer).unwrap();
        net.settle();
        assert_eq!(net.nodes[1].peer(Name::new(1, 0)), None, "reset: {reset}");
    }
}
