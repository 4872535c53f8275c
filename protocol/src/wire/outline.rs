//! Where an object's keys and values are, so that finding one member needn't scan the others.

use std::ops::Range;

/// An object with more members than this gets no outline, so an outline's size is bounded.
const MOST: usize = 32;
const MOST_IN_ALL: usize = 128;
/// The levels that get an outline: a frame's envelope, its params, and their arguments and `_meta`.
const LEVELS: usize = 3;

/// An object's members in order, each followed by the outline of its value if that has one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outline<'a>(pub(super) &'a [Mark]);

/// A member whose key has no escape. Offsets count from the start of the member's own object.
#[derive(Debug, Clone)]
pub(super) struct Mark {
    /// The key's span, with its quotes.
    pub(super) key: Range<usize>,
    pub(super) value: Range<usize>,
    /// How many of the marks that follow are within the value.
    pub(super) within: usize,
}

impl<'a> Outline<'a> {
    /// No outline. An empty object's outline is equal to this, which is harmless: it has no members.
    pub(super) const NONE: Outline<'static> = Outline(&[]);

    pub(super) fn is_none(self) -> bool {
        self.0.is_empty()
    }

    /// Takes the first member off, with the outline of its value.
    pub(super) fn take_first(&mut self) -> Option<(&'a Mark, Self)> {
        let (mark, rest) = self.0.split_first()?;
        let (within, rest) = rest.split_at_checked(mark.within)?;
        self.0 = rest;
        Some((mark, Self(within)))
    }

    /// The member `key` of `object`, which this is the outline of.
    pub(super) fn find(mut self, object: &str, key: &str) -> Option<(&'a Mark, Self)> {
        std::iter::from_fn(|| self.take_first()).find(|(Mark { key: span, .. }, _)| {
            span.len() == key.len() + 2
                && object.as_bytes().get(span.start + 1..span.end - 1) == Some(key.as_bytes())
        })
    }
}

/// Makes an outline as the text is read. A `depth` is how many objects and lists are open.
pub(super) struct Marker {
    marks: Vec<Mark>,
    open: [Object; LEVELS],
    /// How many of `open` are in use, counted from the outermost object.
    depth: usize,
}

#[derive(Clone, Copy, Default)]
struct Object {
    start: usize,
    first_mark: usize,
    latest_mark: usize,
    members: usize,
    is_given_up: bool,
}

impl Marker {
    pub(super) fn new() -> Self {
        Self {
            marks: Vec::with_capacity(16),
            open: Default::default(),
            depth: 0,
        }
    }

    pub(super) fn enter_object(&mut self, depth: usize, start: usize) {
        let is_in_outlined = depth == 1 || self.marked(depth - 1).is_some();
        if let Some(object) = self.open.get_mut(depth - 1).filter(|_| is_in_outlined) {
            *object = Object {
                start,
                first_mark: self.marks.len(),
                ..Object::default()
            };
            self.depth = depth;
        }
    }

    pub(super) fn leave_object(&mut self, depth: usize) {
        self.depth = self.depth.min(depth - 1);
    }

    pub(super) fn begin_member(
        &mut self,
        depth: usize,
        key: Range<usize>,
        is_plain: bool,
        value: usize,
    ) {
        let all = self.marks.len();
        let Some(object) = self.marked(depth) else {
            return;
        };
        (object.members, object.latest_mark) = (object.members + 1, all);
        // `MOST_IN_ALL` applies only to the innermost objects, so the outer levels keep their marks.
        let is_crowded = object.members > MOST || (depth == LEVELS && all >= MOST_IN_ALL);
        object.is_given_up = !is_plain || is_crowded;
        let Object {
            start, first_mark, ..
        } = *object;
        match object.is_given_up {
            true => self.marks.truncate(first_mark),
            false => self.marks.push(Mark {
                key: key.start - start..key.end - start,
                value: value - start..value - start,
                within: 0,
            }),
        }
    }

    pub(super) fn end_member(&mut self, depth: usize, at: usize) {
        let all = self.marks.len();
        if let Some(&mut Object {
            start, latest_mark, ..
        }) = self.marked(depth)
            && let Some(mark) = self.marks.get_mut(latest_mark)
        {
            (mark.value.end, mark.within) = (at - start, all - latest_mark - 1);
        }
    }

    /// The marks of the outermost object's outline.
    pub(super) fn finish(self) -> Vec<Mark> {
        self.marks
    }

    /// The open object at `depth`, if its members are being marked.
    fn marked(&mut self, depth: usize) -> Option<&mut Object> {
        let object = self.open.get_mut(depth.wrapping_sub(1))?;
        (depth == self.depth && !object.is_given_up).then_some(object)
    }
}
