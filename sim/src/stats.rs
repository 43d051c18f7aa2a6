/// How often the network did each awkward thing, so that a test can show that it met one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Times that a driver woke.
    pub turns: u64,
    /// Dials that transports asked for.
    pub dials: u64,
    /// Bytes that kernels took.
    pub bytes: u64,
    /// Crossed one-to-many dials that became one association.
    pub merged_dials: u64,
    /// Dials that restarted an association under its old id.
    pub restarts: u64,
    /// Records written to an association whose restart was still unread.
    pub stale_records: u64,
    /// Records that arrived before an earlier one of another stream.
    pub overtakes: u64,
    /// Associations that were peeled off.
    pub peel_offs: u64,
    /// Dials refused because a peeled-off association was in the way (`EADDRNOTAVAIL`).
    pub blocked_dials: u64,
    /// Events and bytes for a link that the transport had already given up.
    pub late_events: u64,
    /// Writes that would have blocked.
    pub refused_writes: u64,
    /// TCP writes that were taken in part.
    pub partial_writes: u64,
    /// Times that SCTP data met a full receive buffer, which a real kernel answers with a drop.
    pub overruns: u64,
    /// Times that a TCP sender found its receiver's window closed.
    pub full_windows: u64,
    /// Bytes that [`damage`](crate::Sim::damage) altered.
    pub damaged_bytes: u64,
}
