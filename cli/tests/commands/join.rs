use crate::process::{Process, fresh_address};

fn start(head: impl std::fmt::Display, words: &str) -> Process {
    Process::start(&format!("exchange --json --messages 100 --join {head} {words}"))
}

fn ranks_find_each_other(words: &str, carrier: &str) {
    let head = fresh_address();
    let early = start(head, &format!("--procs 3 --rank 2 --driver poll -v {words}"));
    early.wait_to_say("listening as");
    let [zero, one] = [0, 1].map(|rank| start(head, &format!("--procs 3 --rank {rank} {words}")));
    for rank in [zero, one, early] {
        let result = &rank.exits(0).results()[0];
        assert_eq!([&result["procs"], &result["messages"], &result["errors"]], [3, 200, 0]);
        assert_eq!(result["carrier"], carrier);
    }
}

#[test]
fn ranks_find_each_other_on_tcp() {
    ranks_find_each_other("", "tcp");
}

#[test]
#[ignore = "needs kernel SCTP"]
fn ranks_find_each_other_on_sctp() {
    ranks_find_each_other("--mca carrier sctp", "sctp");
}

#[test]
fn missing_and_doubled_ranks_are_named() {
    let alone = start(fresh_address(), "--procs 3 --rank 0 --mca peer_timeout 300ms");
    let head = fresh_address();
    let zero = start(head, "--procs 3 --rank 0 -v");
    zero.wait_to_say("listening on");
    start(head, "--procs 3 --rank 0").exits(1).says("rank 0 at").says("in use");
    let doubles = [(); 2].map(|()| start(head, "--procs 3 --rank 1 --mca peer_timeout 10s"));
    for rank in doubles.into_iter().chain([zero]) {
        rank.exits(1).says("rank 1 is doubled");
    }
    alone.exits(1).says("ranks 1, 2 did not join");
}

#[test]
fn bad_usage_is_named() {
    start(fresh_address(), "--procs 3 --rank 3").exits(2).says("no rank 3 in a job of 3");
    start(fresh_address(), "--rank 1").exits(2).says("--procs");
    start(fresh_address(), "--procs 2 --rank 1 --mca wire classic").exits(2).says("native");
    start("127.0.0.1:0", "--procs 2 --rank 0").exits(2).says("port 0");
}
