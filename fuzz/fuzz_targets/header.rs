//! Any 16 bytes are a header, and nothing is lost either way in either byte order.
#![no_main]

use sctp_btl_proto::ByteOrder;
use sctp_btl_proto::parts::Header;

libfuzzer_sys::fuzz_target!(|input: ([u8; Header::LEN], Header, ByteOrder)| {
    let (bytes, header, order) = input;
    assert_eq!(Header::decode(&bytes, order).encode(order), bytes);
    assert_eq!(Header::decode(&header.encode(order), order), header);

    let little = Header::decode(&bytes, ByteOrder::Little);
    let big = Header::decode(&bytes, ByteOrder::Big);
    assert_eq!((big.tag, big.kind), (bytes[0], bytes[1]));
    assert_eq!((little.count.swap_bytes(), little.size.swap_bytes()), (big.count, big.size));
});
