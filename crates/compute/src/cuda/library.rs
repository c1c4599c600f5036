//! The kernels that programs have asked for. Each variant is compiled when it is first needed.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;
use std::sync::Arc;

use lazygnn_graph::packed::MAX_FIELDS;
use lazygnn_kernels::{File, HEADERS};
use lazygnn_transfer::{Device, Kernel, Module, Result, Source};
use rayon::prelude::*;

/// A family's source, with the macros that specialise it.
#[derive(Clone, Debug)]
pub struct Variant {
    pub family: File,
    pub macros: Vec<(&'static str, usize)>,
}

impl Variant {
    fn key(&self) -> Key {
        (self.family.0, self.macros.clone())
    }
}

type Key = (&'static str, Vec<(&'static str, usize)>);

pub struct Library {
    device: Arc<Device>,
    modules: HashMap<Key, Arc<Module>>,
}

impl Library {
    pub fn new(device: &Arc<Device>) -> Self {
        Self { device: device.clone(), modules: HashMap::new() }
    }

    /// Compiles those of `variants` that are new, side by side.
    pub fn prepare<'a>(&mut self, variants: impl IntoIterator<Item = &'a Variant>) -> Result<()> {
        let mut seen = HashSet::new();
        let is_new = |variant: &&Variant| !self.modules.contains_key(&variant.key()) && seen.insert(variant.key());
        let new: Vec<_> = variants.into_iter().filter(is_new).collect();
        let compile = |variant: &Variant| {
            let (name, text) = variant.family;
            let macros = &[&variant.macros[..], &[("MAX_FIELDS", MAX_FIELDS)]].concat();
            Ok((variant.key(), Module::compile(&self.device, &Source { name, text, headers: HEADERS, macros })?))
        };
        let modules: Vec<_> = new.into_par_iter().with_max_len(1).map(compile).collect::<Result<_>>()?;
        self.modules.extend(modules);
        Ok(())
    }

    pub fn kernel(&mut self, variant: &Variant, name: &CStr, shared_bytes: usize) -> Result<Kernel> {
        if !self.modules.contains_key(&variant.key()) {
            self.prepare([variant])?;
        }
        self.modules[&variant.key()].kernel(name, shared_bytes)
    }
}
