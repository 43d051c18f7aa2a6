//! What peers can make a process hold, and that all of it comes back.

use crate::net::{Net, pattern};
use std::time::Duration;

#[test]
fn large_messages_replayed_as_one_batch_return_all_their_budget() {
    for fuse in (8..400).step_by(8) {
        let mut net = Net::new(3, &[("memory_limit", "64k"), ("eager_limit", "0")]);
        net.send(0, 1, b"connect").unwrap();
        net.settle();
        net.fuse = Some(fuse);
        let (lane, body) = (net.peer(0, 1).lane(0), pattern(11_000).into());
        (0..2).for_each(|_| _ = net.nodes[0].send_bytes(lane, 1, b"", &body).unwrap());
        net.settle();
        net.send(2, 1, &pattern(60_000)).unwrap();
        net.run(Duration::from_secs(1));
        assert_eq!(net.nodes[2].sent(), [Ok(())], "reset after {fuse} bytes");
    }
}
