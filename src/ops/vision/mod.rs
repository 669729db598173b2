//! Pools, affine grids and regions of images.

mod affine_grid;
mod bins;
mod maxima;
mod pool;
mod regions;
mod unpool;
