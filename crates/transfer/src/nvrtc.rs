//! NVIDIA's run-time compiler. It is loaded here and not by cudarc, which takes no path and knows few file names.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;

use crate::discovery::Version;
use crate::{Error, Result, Source, Unavailable};

const FILE_NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]
};

static OTHER_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names folders to try after the usual places, such as those that pip installs into. The first call holds.
pub fn also_search_for_nvrtc(folders: Vec<PathBuf>) {
    OTHER_FOLDERS.get_or_init(|| folders);
}

type Program = *mut c_void;
type Text = *const c_char;

/// One of a program's products: a function that gives its size, and one that copies it out.
struct Product {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    copy: unsafe extern "C" fn(Program, *mut u8) -> c_int,
}

pub(crate) struct Nvrtc {
    pub version: Version,
    pub path: PathBuf,
    /// Compute capabilities, as `10 * major + minor`.
    architectures: Vec<c_int>,
    create: unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Product,
    cubin: Product,
}

impl Nvrtc {
    /// The first NVRTC that can compile for this card, and whose output this driver can run.
    pub fn find(driver: Version, capability: Version) -> std::result::Result<Self, Unavailable> {
        let setting = env::var_os("LAZYGNN_NVRTC").filter(|path| !path.is_empty()).map(PathBuf::from);
        let (paths, searched) = match setting {
            Some(path) => (files_at(&path), format!("at LAZYGNN_NVRTC={}", path.display())),
            None => (usual_files(), "on the library path, in CUDA_HOME or in /usr/local/cuda".into()),
        };
        let mut missing = Unavailable::NoNvrtc { searched, driver };
        for nvrtc in paths.into_iter().filter_map(Self::load) {
            match unfitness(nvrtc.version, &nvrtc.architectures, driver, capability) {
                Some(reason) => missing = reason,
                None => return Ok(nvrtc),
            }
        }
        Err(missing)
    }

    fn load(path: PathBuf) -> Option<Self> {
        // SAFETY: the libraries are NVIDIA's by name, the signatures are those of nvrtc.h, and each pointer has room
        // for what is written to it. No library is ever unloaded, so the functions stay valid.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(&path).ok()?));
            let (mut major, mut minor, mut count) = (0, 0, 0);
            type Fill = unsafe extern "C" fn(*mut c_int) -> c_int;
            type FillTwo = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
            library.get::<FillTwo>("nvrtcVersion").ok()?(&mut major, &mut minor);
            library.get::<Fill>("nvrtcGetNumSupportedArchs").ok()?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<Fill>("nvrtcGetSupportedArchs").ok()?(architectures.as_mut_ptr());
            // NVRTC opens this companion by its bare name, which fails off the library path unless it is loaded.
            std::mem::forget(Library::new(path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"))));
            let product = |size: &str, copy: &str| {
                Some(Product { size: *library.get(size).ok()?, copy: *library.get(copy).ok()? })
            };
            Some(Self {
                version: Version(major as u32, minor as u32),
                path,
                architectures,
                create: *library.get("nvrtcCreateProgram").ok()?,
                compile: *library.get("nvrtcCompileProgram").ok()?,
                destroy: *library.get("nvrtcDestroyProgram").ok()?,
                log: product("nvrtcGetProgramLogSize", "nvrtcGetProgramLog")?,
                cubin: product("nvrtcGetCUBINSize", "nvrtcGetCUBIN")?,
            })
        }
    }

    pub fn cubin(&self, source: &Source<'_>, options: &[String]) -> Result<Vec<u8>> {
        let file = Texts::new([source.text, source.name]);
        let header_names = Texts::new(source.headers.iter().map(|header| header.0));
        let headers = Texts::new(source.headers.iter().map(|header| header.1));
        let options = Texts::new(options.iter().map(String::as_str));
        let failure = |log| Error::Compile { name: source.name.into(), log };
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, each list has the stated length, and the program is destroyed last.
        unsafe {
            let (text, name) = (file.pointers[0], file.pointers[1]);
            let status = (self.create)(&mut program, text, name, headers.len(), headers.list(), header_names.list());
            if status != 0 {
                return Err(failure(format!("status {status}")));
            }
            let status = (self.compile)(program, options.len(), options.list());
            let (cubin, log) = (self.cubin.of(program), self.log.of(program));
            (self.destroy)(&mut program);
            cubin.filter(|_| status == 0).ok_or_else(|| {
                let log = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
                failure(format!("status {status}\n{}", log.trim_end_matches(['\0', '\n'])))
            })
        }
    }
}

impl Product {
    /// # Safety
    /// `program` is live.
    unsafe fn of(&self, program: Program) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: it writes one integer.
        if unsafe { (self.size)(program, &mut size) } != 0 || size == 0 {
            return None;
        }
        let mut bytes = vec![0; size];
        // SAFETY: it writes as many bytes as it just asked for.
        (unsafe { (self.copy)(program, bytes.as_mut_ptr()) } == 0).then_some(bytes)
    }
}

/// A C array of C strings.
struct Texts {
    pointers: Vec<Text>,
    _owners: Vec<CString>,
}

impl Texts {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let owners: Vec<_> = texts.into_iter().map(|text| CString::new(text).expect("source has no NUL")).collect();
        Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners }
    }

    fn len(&self) -> c_int {
        self.pointers.len() as c_int
    }

    fn list(&self) -> *const Text {
        self.pointers.as_ptr()
    }
}

/// A cubin runs on any driver of its compiler's major version or later.
fn unfitness(nvrtc: Version, architectures: &[c_int], driver: Version, capability: Version) -> Option<Unavailable> {
    if nvrtc.0 > driver.0 {
        Some(Unavailable::DriverTooOldForNvrtc { driver, nvrtc })
    } else if nvrtc.0 < 12 || !architectures.contains(&((10 * capability.0 + capability.1) as c_int)) {
        Some(Unavailable::NvrtcTooOld { nvrtc, capability, driver })
    } else {
        None
    }
}

/// Where the library may be, given the file itself, its folder, or a toolkit's root.
fn files_at(path: &Path) -> Vec<PathBuf> {
    let folders = ["", "lib64", "lib", "bin"].map(|folder| path.join(folder));
    let inside = folders.iter().flat_map(|folder| FILE_NAMES.iter().map(|name| folder.join(name)));
    inside.chain([path.into()]).filter(|file| file.is_file()).collect()
}

fn usual_files() -> Vec<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).filter(|root| !root.is_empty());
    let in_toolkits = roots.chain(["/usr/local/cuda".into()]).flat_map(|root| files_at(root.as_ref()));
    let in_others = OTHER_FOLDERS.get().into_iter().flatten().flat_map(|folder| files_at(folder));
    FILE_NAMES.iter().map(PathBuf::from).chain(in_toolkits).chain(in_others).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvrtc_must_suit_both_the_driver_and_the_card() {
        let check = |nvrtc, driver, capability| unfitness(nvrtc, &[80, 90], driver, capability);
        assert_eq!(check(Version(12, 8), Version(12, 2), Version(9, 0)), None);
        assert_eq!(check(Version(12, 0), Version(13, 0), Version(8, 0)), None);
        let newer = check(Version(13, 0), Version(12, 8), Version(9, 0)).unwrap();
        assert_eq!(newer.to_string(), "the NVIDIA driver supports CUDA 12.8, which is too old for NVRTC 13.0");
        assert!(newer.fix().contains("nvidia-cuda-nvrtc-cu12"));
        assert!(matches!(check(Version(12, 4), Version(13, 0), Version(12, 0)), Some(Unavailable::NvrtcTooOld { .. })));
    }

    #[test]
    fn a_setting_names_the_file_its_folder_or_a_toolkit() {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join("lib").join(FILE_NAMES[0]);
        std::fs::create_dir(root.path().join("lib")).unwrap();
        std::fs::write(&file, "not a library").unwrap();
        for setting in [&file, file.parent().unwrap(), root.path()] {
            assert_eq!(files_at(setting), std::slice::from_ref(&file));
        }
        assert!(Nvrtc::load(file).is_none());
    }
}
