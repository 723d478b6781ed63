//! Windows. DataFusion's two operators count none of the rows that they hold.

mod sliding_frames;
mod whole_groups;

pub(super) use self::sliding_frames::SlidingFrames;
pub(super) use self::whole_groups::WholeGroups;
