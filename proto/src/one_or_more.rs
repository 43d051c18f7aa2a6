//! A list that nearly always has one item, kept in place and reached without a branch.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

#[derive(Debug)]
pub(crate) struct OneOrMore<T> {
    first: T,
    #[expect(
        clippy::box_collection,
        reason = "it is nearly always absent, and so should be small"
    )]
    more: Option<Box<Vec<T>>>,
}

impl<T> OneOrMore<T> {
    pub(crate) fn new(first: T) -> Self {
        OneOrMore { first, more: None }
    }

    #[inline]
    pub(crate) fn is_one(&self) -> bool {
        self.more.is_none()
    }

    pub(crate) fn len(&self) -> usize {
        self.iter().count()
    }

    pub(crate) fn push(&mut self, item: T) {
        self.more.get_or_insert_default().push(item);
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.iter().nth(index)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        core::iter::once(&self.first).chain(self.more.iter().flat_map(|more| more.iter()))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        core::iter::once(&mut self.first)
            .chain(self.more.iter_mut().flat_map(|more| more.iter_mut()))
    }
}

impl<T> Index<usize> for OneOrMore<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        if index == 0 {
            &self.first
        } else {
            &self.more.as_ref().expect("it has that item")[index - 1]
        }
    }
}

impl<T> IndexMut<usize> for OneOrMore<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        if index == 0 {
            &mut self.first
        } else {
            &mut self.more.as_mut().expect("it has that item")[index - 1]
        }
    }
}
