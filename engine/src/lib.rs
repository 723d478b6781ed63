//! A SQL and dataflow engine that runs its heavy stages on any GPU.
