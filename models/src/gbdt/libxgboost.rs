//! Growing trees with libxgboost, which is found at run time.
//!
//! It only ever sees rows and slopes, and gives one tree at a time. Labels, steps and stopping stay Foresee's, so the
//! model is the same kind as any other.
#![allow(unsafe_code, reason = "loads and calls libxgboost")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use serde_json::json;

use super::grow::Row;
use super::tree::Tree;
use super::{BoostParams, Gbdt, Packs};
use crate::error::ContentError;

type Handle = *mut c_void;
type Text = *const c_char;
type Result<T> = std::result::Result<T, XgboostError>;

/// Why libxgboost could not grow a tree.
#[derive(Debug, thiserror::Error)]
pub(crate) enum XgboostError {
    #[error("libxgboost 2.1 or newer is missing ({0}); set FORESEE_XGBOOST to that of PyPI's xgboost")]
    Missing(libloading::Error),
    #[error("libxgboost says: {0}")]
    Refused(String),
    #[error(transparent)]
    Text(#[from] std::ffi::NulError),
    #[error(transparent)]
    Model(#[from] ContentError),
    #[error("libxgboost gave no tree")]
    NoTree,
}

macro_rules! calls {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        /// The library.
        #[allow(non_snake_case, reason = "the names of the C functions")]
        pub(crate) struct Xgboost {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Xgboost {
            fn load(path: &std::ffi::OsStr) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: these are the declarations of XGBoost's `c_api.h`. The library is never unloaded, since its
                // threads outlive every call.
                unsafe {
                    let library: &'static _ = Box::leak(Box::new(libloading::Library::new(path)?));
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

calls! {
    XGBGetLastError() -> Text;
    XGDMatrixCreateFromMat(*const f32, u64, u64, f32, *mut Handle) -> c_int;
    XGDMatrixFree(Handle) -> c_int;
    XGBoosterCreate(*const Handle, u64, *mut Handle) -> c_int;
    XGBoosterFree(Handle) -> c_int;
    XGBoosterSetParam(Handle, Text, Text) -> c_int;
    XGBoosterTrainOneIter(Handle, Handle, c_int, Text, Text) -> c_int;
    XGBoosterSlice(Handle, c_int, c_int, c_int, *mut Handle) -> c_int;
    XGBoosterSaveModelToBuffer(Handle, Text, *mut u64, *mut Text) -> c_int;
}

/// A handle, with the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle) -> c_int);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the library made the handle, and nothing else frees it.
            unsafe { (self.1)(self.0) };
        }
    }
}

fn c_text(text: impl ToString) -> Result<CString> {
    Ok(CString::new(text.to_string())?)
}

/// The rows of one training. The booster goes before the matrix that it uses.
struct Session<'a> {
    library: &'a Xgboost,
    booster: Owned,
    matrix: Owned,
    /// Gradients and hessians.
    slopes: [Vec<f32>; 2],
    width: usize,
    trees: c_int,
}

impl Xgboost {
    /// The library that `FORESEE_XGBOOST` names or the loader finds.
    pub fn open() -> Result<Self> {
        let path = std::env::var_os("FORESEE_XGBOOST").unwrap_or_else(|| libloading::library_filename("xgboost"));
        Self::load(&path).map_err(XgboostError::Missing)
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a string that lives until this thread's next call.
        let message = unsafe { CStr::from_ptr((self.XGBGetLastError)()) }.to_string_lossy();
        Err(XgboostError::Refused(message.lines().next().unwrap_or("").into()))
    }

    fn text(&self, call: impl FnOnce(&mut u64, &mut Text) -> c_int) -> Result<Vec<u8>> {
        let mut size = 0;
        let mut text = std::ptr::null();
        self.check(call(&mut size, &mut text))?;
        // SAFETY: a call that succeeds leaves `size` bytes there, until this thread's next call.
        Ok(unsafe { std::slice::from_raw_parts(text.cast(), size as usize) }.to_vec())
    }

    fn session(&self, rows: &[&[f32]], width: usize, params: &BoostParams) -> Result<Session<'_>> {
        let mut matrix = Owned(null_mut(), self.XGDMatrixFree);
        let mut booster = Owned(null_mut(), self.XGBoosterFree);
        let values: Vec<f32> = rows.iter().copied().flatten().map(|value| value.clamp(f32::MIN, f32::MAX)).collect();
        let settings = json!({
            "verbosity": 0, "tree_method": "hist", "base_score": 0, "eta": 1,
            "max_depth": params.depth, "lambda": params.l2, "min_child_weight": params.min_leaf_weight,
            "gamma": params.min_gain, "colsample_bytree": params.column_share, "max_bin": params.bins,
            "seed": params.seed >> 33,
        });
        // SAFETY: `values` holds the whole matrix, which the library copies, as it does each setting.
        unsafe {
            let height = rows.len() as u64;
            let missing = f32::NAN;
            self.check((self.XGDMatrixCreateFromMat)(values.as_ptr(), height, width as u64, missing, &mut matrix.0))?;
            self.check((self.XGBoosterCreate)(&matrix.0, 1, &mut booster.0))?;
            for (name, value) in settings.as_object().into_iter().flatten() {
                let name = c_text(name)?;
                let value = value.as_str().map_or_else(|| c_text(value), c_text)?;
                self.check((self.XGBoosterSetParam)(booster.0, name.as_ptr(), value.as_ptr()))?;
            }
        }
        Ok(Session { library: self, booster, matrix, slopes: [(); 2].map(|()| vec![0.0; rows.len()]), width, trees: 0 })
    }

    /// As [`Gbdt::boost`]. An error is what the library said.
    pub fn boost(
        &self,
        width: usize,
        groups: &[Packs],
        params: &BoostParams,
        watch: &mut dyn FnMut(&Gbdt) -> bool,
    ) -> Result<Gbdt> {
        let rows = Packs::rows(groups, width);
        if rows.is_empty() {
            return Ok(Gbdt::new(width));
        }
        let mut session = self.session(&rows, width, params)?;
        Gbdt::boost_by(width, groups, params, watch, |chosen, leaves, _| {
            let tree = session.grow(chosen)?;
            leaves.fill(0.0);
            tree.add_to(&rows, leaves);
            Ok(tree)
        })
    }
}

impl Session<'_> {
    /// One tree for these rows' slopes; all others have no weight.
    fn grow(&mut self, chosen: &[Row]) -> Result<Tree> {
        let library = self.library;
        let [gradients, hessians] = &mut self.slopes;
        gradients.fill(0.0);
        hessians.fill(0.0);
        for &Row { index, gradient, hessian } in chosen {
            gradients[index as usize] = gradient;
            hessians[index as usize] = hessian;
        }
        let array = |values: &[f32]| {
            c_text(
                json!({"data": [values.as_ptr() as usize, true], "shape": [values.len(), 1], "typestr": "<f4", "version": 3}),
            )
        };
        let gradients = array(gradients)?;
        let hessians = array(hessians)?;
        let mut last = Owned(null_mut(), library.XGBoosterFree);
        let booster = self.booster.0;
        let round = self.trees;
        // SAFETY: the handles are alive, and each array has a value for every row of the matrix.
        let model = unsafe {
            library.check((library.XGBoosterTrainOneIter)(
                booster,
                self.matrix.0,
                round,
                gradients.as_ptr(),
                hessians.as_ptr(),
            ))?;
            library.check((library.XGBoosterSlice)(booster, round, round + 1, 1, &mut last.0))?;
            library.text(|size, text| {
                (library.XGBoosterSaveModelToBuffer)(last.0, cr#"{"format":"json"}"#.as_ptr(), size, text)
            })?
        };
        self.trees += 1;
        let mut model = Gbdt::from_xgboost_json(&model, self.width)?;
        // A tree without a split may have no cover.
        model.fill_evidence(&[]);
        model.trees.pop().ok_or(XgboostError::NoTree)
    }
}
