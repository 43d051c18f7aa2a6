//! The words by which results name what carried them.

pub(crate) fn carrier_name(sctp: bool) -> &'static str {
    if sctp { "sctp" } else { "tcp" }
}

pub(crate) fn style_name(one_to_many: bool) -> &'static str {
    if one_to_many { "one-to-many" } else { "one-to-one" }
}
