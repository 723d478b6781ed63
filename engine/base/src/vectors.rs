//! Wider vector instructions, chosen as the program runs, so that one binary serves every processor.

/// Runs `work` with AVX2 if the processor has it. That reaches only the code which is inlined into it.
#[inline(always)]
pub fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both extensions.
        return unsafe { wide(work) };
    }
    work()
}
