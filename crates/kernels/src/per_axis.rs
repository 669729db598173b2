//! A list with an item for each axis of a tensor.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::{Deref, DerefMut};

/// Nearly all tensors have at most this many axes.
const INLINE: usize = 5;

/// Like a `Vec`, but at the usual ranks it allocates nothing, and a clone copies a fixed number of bytes. V8 does that
/// in a few instructions, and leaves wasm for any other copy.
#[derive(Clone)]
pub struct PerAxis<T>(Items<T>);

#[derive(Clone)]
enum Items<T> {
    Inline { len: u8, items: [T; INLINE] },
    Spilled(Vec<T>),
}

impl<T: Copy + Default> PerAxis<T> {
    pub fn new() -> Self {
        Self::filled(0, T::default())
    }

    pub fn filled(len: usize, item: T) -> Self {
        Self(if len <= INLINE {
            Items::Inline {
                len: len as u8,
                items: [item; INLINE],
            }
        } else {
            Items::Spilled(vec![item; len])
        })
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        match &mut self.0 {
            Items::Inline { len, items } if usize::from(*len) < INLINE => {
                items[usize::from(*len)] = item;
                *len += 1;
            }
            _ => self.push_spilled(item),
        }
    }

    #[cold]
    fn push_spilled(&mut self, item: T) {
        match &mut self.0 {
            Items::Inline { items, .. } => self.0 = Items::Spilled([&items[..], &[item]].concat()),
            Items::Spilled(items) => items.push(item),
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        match &mut self.0 {
            Items::Inline { len, items } => {
                *len = len.checked_sub(1)?;
                Some(items[usize::from(*len)])
            }
            Items::Spilled(items) => items.pop(),
        }
    }

    pub fn insert(&mut self, axis: usize, mut item: T) {
        for later in &mut self[axis..] {
            item = core::mem::replace(later, item);
        }
        self.push(item);
    }

    pub fn remove(&mut self, axis: usize) -> T {
        let mut item = self.pop().expect("the axis exists");
        for earlier in self[axis..].iter_mut().rev() {
            item = core::mem::replace(earlier, item);
        }
        item
    }
}

impl<T> Deref for PerAxis<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            // SAFETY: `len` never passes `INLINE`.
            Items::Inline { len, items } => unsafe { items.get_unchecked(..usize::from(*len)) },
            Items::Spilled(items) => items,
        }
    }
}

impl<T> DerefMut for PerAxis<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            // SAFETY: as in `deref`.
            Items::Inline { len, items } => unsafe { items.get_unchecked_mut(..usize::from(*len)) },
            Items::Spilled(items) => items,
        }
    }
}

impl<T: Copy + Default> Default for PerAxis<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Copy + Default> Extend<T> for PerAxis<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.push(item);
        }
    }
}

impl<T: Copy + Default> FromIterator<T> for PerAxis<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        list.extend(items);
        list
    }
}

impl<T: Copy + Default> From<&[T]> for PerAxis<T> {
    fn from(slice: &[T]) -> Self {
        if slice.len() > INLINE {
            return Self(Items::Spilled(slice.to_vec()));
        }
        let mut items = [T::default(); INLINE];
        for (axis, item) in items.iter_mut().enumerate() {
            *item = slice.get(axis).copied().unwrap_or_default();
        }
        let len = slice.len() as u8;
        Self(Items::Inline { len, items })
    }
}

impl<T: Copy + Default, const N: usize> From<[T; N]> for PerAxis<T> {
    fn from(items: [T; N]) -> Self {
        items[..].into()
    }
}

impl<T: Copy + Default> From<Vec<T>> for PerAxis<T> {
    fn from(items: Vec<T>) -> Self {
        items[..].into()
    }
}

impl<'a, T> IntoIterator for &'a PerAxis<T> {
    type Item = &'a T;
    type IntoIter = core::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T> AsRef<[T]> for PerAxis<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: PartialEq, Other: AsRef<[T]> + ?Sized> PartialEq<Other> for PerAxis<T> {
    fn eq(&self, other: &Other) -> bool {
        self.iter().eq(other.as_ref())
    }
}

impl<T: Eq> Eq for PerAxis<T> {}

impl<T: Hash> Hash for PerAxis<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for PerAxis<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}
