// The signatures of the library methods that take or give references, or a `usize`. Others are not checked.
// `Iterator<T>` is any iterator over T, and `Fn<(A,), R>` any closure from A to R. `Item<S>` is what a loop
// over S gives, and `Element<T, I>` what an index of type I gives in a slice of T.

impl<T> [T] {
    fn len(&self) -> usize;
    fn iter(&self) -> Iterator<&T>;
    fn iter_mut(&mut self) -> Iterator<&mut T>;
    fn get<I>(&self, at: I) -> Option<&Element<T, I>>;
    fn get_mut<I>(&mut self, at: I) -> Option<&mut Element<T, I>>;
    fn get_unchecked<I>(&self, at: I) -> &Element<T, I>;
    fn get_unchecked_mut<I>(&mut self, at: I) -> &mut Element<T, I>;
    fn first(&self) -> Option<&T>;
    fn last(&self) -> Option<&T>;
    fn first_mut(&mut self) -> Option<&mut T>;
    fn last_mut(&mut self) -> Option<&mut T>;
    fn contains(&self, wanted: &T) -> bool;
    fn binary_search(&self, wanted: &T) -> Result<usize, usize>;
    fn split_at(&self, at: usize) -> (&[T], &[T]);
    fn split_at_mut(&mut self, at: usize) -> (&mut [T], &mut [T]);
    fn windows(&self, n: usize) -> Iterator<&[T]>;
    fn chunks(&self, n: usize) -> Iterator<&[T]>;
    fn chunks_exact(&self, n: usize) -> Iterator<&[T]>;
    fn chunks_mut(&mut self, n: usize) -> Iterator<&mut [T]>;
    fn chunks_exact_mut(&mut self, n: usize) -> Iterator<&mut [T]>;
    fn as_ptr(&self) -> *const T;
    fn as_mut_ptr(&mut self) -> *mut T;
    fn swap(&mut self, a: usize, b: usize);
    fn fill(&mut self, value: T);
    fn reverse(&mut self);
    fn sort_unstable(&mut self);
    fn copy_from_slice(&mut self, from: &[T]);
}

impl<T> Option<T> {
    fn unwrap(self) -> T;
    fn expect(self, message: _) -> T;
    fn unwrap_or(self, other: T) -> T;
    fn map<R>(self, f: Fn<(T,), R>) -> Option<R>;
    fn is_some_and(self, test: Fn<(T,), bool>) -> bool;
}

impl<T> Option<&T> {
    fn copied(self) -> Option<T>;
}

impl<T, E> Result<T, E> {
    fn unwrap(self) -> T;
    fn unwrap_or(self, other: T) -> T;
}

impl<T> Iterator<T> {
    fn enumerate(self) -> Iterator<(usize, T)>;
    fn zip<S>(self, other: S) -> Iterator<(T, Item<S>)>;
    fn rev(self) -> Iterator<T>;
    fn step_by(self, n: usize) -> Iterator<T>;
    fn skip(self, n: usize) -> Iterator<T>;
    fn take(self, n: usize) -> Iterator<T>;
    fn map<R>(self, f: Fn<(T,), R>) -> Iterator<R>;
    fn filter(self, test: Fn<(&T,), bool>) -> Iterator<T>;
    fn for_each(self, f: Fn<(T,), _>);
    fn fold<R>(self, first: R, f: Fn<(R, T), R>) -> R;
    fn any(self, test: Fn<(T,), bool>) -> bool;
    fn all(self, test: Fn<(T,), bool>) -> bool;
    fn find(self, test: Fn<(&T,), bool>) -> Option<T>;
    fn position(self, test: Fn<(T,), bool>) -> Option<usize>;
    fn count(self) -> usize;
    fn max_by(self, order: Fn<(&T, &T), _>) -> Option<T>;
    fn min_by(self, order: Fn<(&T, &T), _>) -> Option<T>;
}

impl<T> Iterator<&T> {
    fn copied(self) -> Iterator<T>;
    fn cloned(self) -> Iterator<T>;
}

impl<T> *const T {
    fn add(self, count: usize) -> *const T;
    fn offset(self, count: isize) -> *const T;
}

impl<T> *mut T {
    fn add(self, count: usize) -> *mut T;
    fn offset(self, count: isize) -> *mut T;
}

// cuda-oxide

impl<T> DisjointSlice<T> {
    fn len(&self) -> usize;
    fn get_mut(&mut self, own: _) -> Option<&mut T>;
    fn get_mut_indexed(&mut self) -> Option<(&mut T, _)>;
    fn get_unchecked_mut(&mut self, at: usize) -> &mut T;
}

impl ThreadIndex {
    fn get(&self) -> usize;
}

mod thread {
    fn index_1d() -> ThreadIndex;
    fn index_2d_row() -> usize;
    fn index_2d_col() -> usize;
    fn threadIdx_x() -> u32;
    fn threadIdx_y() -> u32;
    fn threadIdx_z() -> u32;
    fn blockIdx_x() -> u32;
    fn blockIdx_y() -> u32;
    fn blockIdx_z() -> u32;
    fn blockDim_x() -> u32;
    fn blockDim_y() -> u32;
    fn blockDim_z() -> u32;
    fn gridDim_x() -> u32;
    fn gridDim_y() -> u32;
    fn gridDim_z() -> u32;
}
