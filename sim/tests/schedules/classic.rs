//! On the classic wire a connection that we drop loses what the other side sent on it.

use crate::lab::{ONE_TO_MANY, ONE_TO_ONE, TCP, bytes, calmly, each};
use std::time::Duration;

#[test]
fn a_peer_that_computes_gets_one_call_although_it_has_three_addresses() {
    each(&[TCP, ONE_TO_ONE], |lab| {
        let [a, b] = [(); 2].map(|()| lab.host("wire=classic", lab.sim.next_host(3)));
        lab.meet(a, b);
        lab.sim.pause(b);
        lab.send(a, b, b"patience");
        lab.run(100);
        lab.sim.resume(b);
        lab.run(30);
        lab.assert_delivered(a, b, &[b"patience"]);
        assert_eq!(lab.log(b).failure(), None);
    });
}

#[test]
fn a_dial_outlasts_its_time_while_we_do_not_read_the_shared_socket() {
    calmly(ONE_TO_MANY, |lab| {
        let a = lab.node("wire=classic peel_off=0 memory_limit=400000");
        let [flooder, b] = [(); 2].map(|()| lab.node("wire=classic peel_off=0"));
        lab.meet(a, flooder);
        lab.meet(a, b);
        let paused = lab.peer(a, flooder);
        lab.at(a).pause(paused).unwrap();
        (0..10).for_each(|_| lab.send(flooder, a, &bytes(50_000)));
        lab.run(1);
        lab.send(a, b, b"there");
        lab.run_for(Duration::from_millis(100));
        lab.send(b, a, b"back");
        lab.run(10);
        lab.at(a).unpause(paused).unwrap();
        lab.run(10);
        lab.assert_delivered(a, b, &[b"there"]);
        assert!(lab.log(a).data().contains(&&b"back"[..]));
        assert_eq!(lab.log(b).failure(), None);
    });
}
