use crate::lab::{ALL, each};
use sctp_btl_sim::proto::{Fault, PeerChange};
use std::time::Duration;

#[test]
fn a_peer_that_computes_through_the_redial_is_not_dead() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("");
        lab.sim.pause(b);
        lab.sim.reset(a, b);
        lab.send(a, b, b"patience");
        lab.run(3600);
        lab.sim.resume(b);
        lab.run(30);
        lab.assert_delivered(a, b, &[b"patience"]);
    });
}

#[test]
fn a_deadline_that_passed_while_we_computed_ends_nobody() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("");
        lab.sim.partition(a, b);
        lab.send(a, b, b"patience");
        lab.run(8);
        lab.sim.pause(a);
        lab.sim.pause(b);
        lab.run(3600);
        lab.sim.heal();
        lab.sim.resume(a);
        lab.sim.resume(b);
        lab.run(30);
        lab.assert_delivered(a, b, &[b"patience"]);
    });
}

#[test]
fn a_dial_that_came_up_and_broke_while_we_computed_is_no_fresh_failure() {
    each(ALL, |lab| {
        let (a, b) = lab.pair("");
        lab.send(a, b, b"patience");
        lab.run_for(Duration::from_nanos(1));
        lab.sim.pause(a);
        lab.run(1);
        lab.sim.reset(a, b);
        lab.run(3600);
        lab.sim.reset_after(a, b, 10);
        lab.sim.resume(a);
        lab.run(30);
        lab.assert_delivered(a, b, &[b"patience"]);
    });
}

#[test]
fn ranks_that_poll_rarely_still_shake_hands() {
    each(ALL, |lab| {
        let (a, b) = lab.pair("");
        lab.send(a, b, b"from a");
        lab.send(b, a, b"from b");
        lab.sim.pause(b);
        for node in [a, b].repeat(12) {
            lab.sim.resume(node);
            lab.run_for(Duration::from_millis(20));
            lab.sim.pause(node);
            lab.run(300);
        }
        lab.assert_delivered(a, b, &[b"from a"]);
        lab.assert_delivered(b, a, &[b"from b"]);
    });
}

#[test]
fn a_time_out_is_a_reason_to_redial_and_no_verdict() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("");
        lab.sim.partition(a, b);
        lab.send(a, b, b"later");
        lab.run(30);
        lab.sim.heal();
        lab.run(20);
        assert_eq!(lab.log(a).changes[0], PeerChange::Lost(Fault::TimedOut));
        assert!(matches!(lab.log(a).changes[1], PeerChange::Connected { resumed: true, .. }));
        lab.assert_delivered(a, b, &[b"later"]);
    });
}
