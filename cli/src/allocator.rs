//! The process's allocator.

use std::ffi::{c_int, c_long};

use pelton::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the crate has no name: how long freed pages are kept, in ms.
const PURGE_DELAY: c_int = 15;

unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// Under a budget, freed pages go back to the system at once. In the second for which they are
/// otherwise kept, many threads can free more than the whole budget.
pub fn follow_budget(session: &Session) {
    if session.get("memory").is_ok_and(|budget| budget.is_some()) {
        mi_option_set(PURGE_DELAY, 10);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" {
        safe fn mi_option_get(option: c_int) -> c_long;
    }

    #[test]
    fn only_a_budget_shortens_the_second_for_which_pages_are_kept() {
        let session = Session::builder().master("local[1]").build().unwrap();
        follow_budget(&session);
        assert_eq!(mi_option_get(PURGE_DELAY), 1000);
        session.set("memory", "1G").unwrap();
        follow_budget(&session);
        assert_eq!(mi_option_get(PURGE_DELAY), 10);
    }
}
