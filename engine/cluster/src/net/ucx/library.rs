//! The calls of `ucp.h` that Pelton makes, loaded at run time.
//!
//! UCX reads only those fields of a parameter that its mask names, so each is declared up to the last of them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

/// The first release whose shared memory can tell that a peer has died.
const VERSION: (c_uint, c_uint) = (1, 11);
const IN_PROGRESS: Status = 1;
const LAST_ERROR: isize = -100;

type Status = i8;
pub(super) type Handle = *mut c_void;

#[repr(C)]
struct ContextParameters {
    mask: u64,
    features: u64,
}

#[repr(C)]
struct WorkerParameters {
    mask: u64,
}

#[repr(C)]
struct EndpointParameters {
    mask: u64,
    address: *const u8,
    error_mode: c_int,
    on_error: extern "C" fn(Handle, Handle, Status),
    argument: Handle,
}

#[repr(C)]
struct RequestParameters {
    mask: u32,
    flags: u32,
}

const PLAIN: RequestParameters = RequestParameters { mask: 0, flags: 0 };

macro_rules! calls {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        struct Calls {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Calls {
            /// The library stays loaded, since it has threads of its own.
            unsafe fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of `ucp.h`.
                unsafe {
                    let library = Box::leak(Box::new(libloading::Library::new("libucp.so.0")?));
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

calls! {
    ucp_config_read(*const c_char, *const c_char, *mut Handle) -> Status;
    ucp_config_modify(Handle, *const c_char, *const c_char) -> Status;
    ucp_config_release(Handle) -> ();
    ucp_init_version(c_uint, c_uint, *const ContextParameters, Handle, *mut Handle) -> Status;
    ucp_worker_create(Handle, *const WorkerParameters, *mut Handle) -> Status;
    ucp_worker_get_address(Handle, *mut *const u8, *mut usize) -> Status;
    ucp_worker_progress(Handle) -> c_uint;
    ucp_ep_create(Handle, *const EndpointParameters, *mut Handle) -> Status;
    ucp_ep_close_nbx(Handle, *const RequestParameters) -> Handle;
    ucp_tag_send_sync_nbx(Handle, *const u8, usize, u64, *const RequestParameters) -> Handle;
    ucp_tag_recv_nbx(Handle, *mut u8, usize, u64, u64, *const RequestParameters) -> Handle;
    ucp_request_check_status(Handle) -> Status;
    ucp_request_cancel(Handle, Handle) -> ();
    ucp_request_free(Handle) -> ();
    ucs_status_string(Status) -> *const c_char;
}

/// A UCX worker, for one thread. It lasts as long as the process.
pub(super) struct Worker {
    calls: Calls,
    handle: Handle,
    pub address: Vec<u8>,
}

/// The requests of a failed endpoint report its error themselves.
extern "C" fn ignore(_: Handle, _: Handle, _: Status) {}

impl Calls {
    fn check(&self, status: Status) -> Result<(), String> {
        // SAFETY: UCX has a text for every number.
        let text = || unsafe { CStr::from_ptr((self.ucs_status_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(text().into()) }
    }
}

impl Worker {
    pub fn new() -> Result<Self, String> {
        // SAFETY: each pointer is to a local or comes from the call before.
        unsafe {
            // As it is loaded, UCX takes SIGHUP for a wish to see its debugging messages.
            let mut hang_up = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, null(), &mut hang_up);
            let calls =
                Calls::load().map_err(|cause| format!("{cause}. Debian's package is libucx0"))?;
            libc::sigaction(libc::SIGHUP, &hang_up, null_mut());

            let (mut config, mut context, mut handle) = (null_mut(), null_mut(), null_mut());
            calls.check((calls.ucp_config_read)(null(), null(), &mut config))?;
            // Otherwise shared memory is not used for endpoints that report errors.
            calls.check((calls.ucp_config_modify)(
                config,
                c"MM_ERROR_HANDLING".as_ptr(),
                c"y".as_ptr(),
            ))?;
            let with_tags = ContextParameters { mask: 1, features: 1 };
            let made =
                (calls.ucp_init_version)(VERSION.0, VERSION.1, &with_tags, config, &mut context);
            (calls.ucp_config_release)(config);
            calls.check(made)?;
            calls.check((calls.ucp_worker_create)(
                context,
                &WorkerParameters { mask: 0 },
                &mut handle,
            ))?;
            let (mut address, mut length) = (null(), 0);
            calls.check((calls.ucp_worker_get_address)(handle, &mut address, &mut length))?;
            Ok(Self {
                calls,
                handle,
                address: std::slice::from_raw_parts(address, length).to_vec(),
            })
        }
    }

    /// Says whether anything happened.
    pub fn progress(&self) -> bool {
        // SAFETY: the handle is valid, and no other thread has it.
        unsafe { (self.calls.ucp_worker_progress)(self.handle) > 0 }
    }

    /// # Safety
    /// The address must be that of a worker.
    pub unsafe fn connect(&self, address: &[u8]) -> Result<Handle, String> {
        const REPORTS_LOST_PEERS: c_int = 1;
        let parameters = EndpointParameters {
            mask: 0b111,
            address: address.as_ptr(),
            error_mode: REPORTS_LOST_PEERS,
            on_error: ignore,
            argument: null_mut(),
        };
        let mut endpoint = null_mut();
        self.calls.check(unsafe {
            (self.calls.ucp_ep_create)(self.handle, &parameters, &mut endpoint)
        })?;
        Ok(endpoint)
    }

    /// Ends its requests with an error.
    ///
    /// # Safety
    /// The endpoint must be open, and is not afterwards.
    pub unsafe fn close(&self, endpoint: Handle) {
        let by_force = RequestParameters { mask: 1 << 4, flags: 1 };
        unsafe {
            if let Ok(Some(request)) =
                self.started((self.calls.ucp_ep_close_nbx)(endpoint, &by_force))
            {
                (self.calls.ucp_request_free)(request);
            }
        }
    }

    /// Gives a request, unless it has ended at once. It ends when the peer has taken the message.
    ///
    /// # Safety
    /// The endpoint must be open, and the bytes must outlast the request.
    pub unsafe fn send(
        &self,
        endpoint: Handle,
        tag: u64,
        bytes: &[u8],
    ) -> Result<Option<Handle>, String> {
        let send = self.calls.ucp_tag_send_sync_nbx;
        self.started(unsafe { send(endpoint, bytes.as_ptr(), bytes.len(), tag, &PLAIN) })
    }

    /// # Safety
    /// The buffer must outlast the request, untouched.
    pub unsafe fn receive(&self, tag: u64, buffer: &mut [u8]) -> Result<Option<Handle>, String> {
        let receive = self.calls.ucp_tag_recv_nbx;
        self.started(unsafe {
            receive(self.handle, buffer.as_mut_ptr(), buffer.len(), tag, u64::MAX, &PLAIN)
        })
    }

    fn started(&self, request: Handle) -> Result<Option<Handle>, String> {
        match request.addr().cast_signed() {
            status @ LAST_ERROR..=0 => self.calls.check(status as Status).map(|()| None),
            _ => Ok(Some(request)),
        }
    }

    /// # Safety
    /// The request must be live, and is not once this gives its outcome.
    pub unsafe fn outcome(&self, request: Handle) -> Option<Result<(), String>> {
        let status = unsafe { (self.calls.ucp_request_check_status)(request) };
        (status != IN_PROGRESS).then(|| {
            unsafe { (self.calls.ucp_request_free)(request) };
            self.calls.check(status)
        })
    }

    /// # Safety
    /// The request must be live. It stays so, and a message that is on its way is still written.
    pub unsafe fn cancel(&self, request: Handle) {
        unsafe { (self.calls.ucp_request_cancel)(self.handle, request) }
    }
}
