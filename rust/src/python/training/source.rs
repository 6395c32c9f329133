//! Where one NumPy array or CPU tensor lies in memory.

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataTypeCode, DLDeviceType};
use dlpark::versioned::Dlpack;
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::step::{Dtype, Span};

/// Keeps an array's memory alive. NumPy's are read directly, in a twentieth of DLPack's time.
pub enum Source {
    Numpy(Py<PyUntypedArray>),
    Tensor(Dlpack),
}

/// Shape and strides, the latter in bytes.
pub type Axes = Vec<(usize, isize)>;

impl Source {
    pub fn new(array: Bound<'_, PyAny>) -> PyResult<Self> {
        match array.cast_into::<PyUntypedArray>() {
            Ok(array) => Ok(Self::Numpy(array.unbind())),
            Err(other) => other.into_inner().extract().map(Self::Tensor),
        }
    }

    /// The memory, if it is a dense, aligned block of floats on the CPU, with its axes in any
    /// order, and can be written to if `written`. Fills `axes`, with no stride for an idle one.
    pub fn span(&self, py: Python<'_>, written: bool, axes: &mut Axes) -> Option<Span> {
        axes.clear();
        let (address, dtype, writable) = match self {
            Self::Numpy(array) => describe_numpy(array.bind(py), axes)?,
            Self::Tensor(tensor) => describe_tensor(tensor, axes)?,
        };
        let length = axes.iter().map(|axis| axis.0).product();
        axes.iter_mut().filter(|axis| axis.0 == 1 || length == 0).for_each(|axis| axis.1 = 0);
        // From the smallest stride up, each axis must step over exactly all before it.
        let mut covered = dtype.size();
        while let Some((size, _)) = axes.iter().find(|axis| axis.1 == covered as isize) {
            covered *= size;
        }
        let dense = covered == length * dtype.size();
        let readable = length == 0 || dense && address != 0 && address.is_multiple_of(dtype.size());
        (readable && (writable || !written)).then_some(Span { address, length, dtype })
    }
}

fn describe_numpy(
    array: &Bound<'_, PyUntypedArray>,
    axes: &mut Axes,
) -> Option<(usize, Dtype, bool)> {
    let element = array.dtype();
    let dtype = match (element.kind(), element.itemsize(), element.is_native_byteorder()) {
        (b'f', 8, Some(true)) => Dtype::F64,
        (b'f', 4, Some(true)) => Dtype::F32,
        (b'f', 2, Some(true)) => Dtype::F16,
        _ => return None,
    };
    axes.extend(array.shape().iter().copied().zip(array.strides().iter().copied()));
    // SAFETY: `array` is a live NumPy array, and the GIL is held while its fields are copied.
    let (data, flags) = unsafe { ((*array.as_array_ptr()).data, (*array.as_array_ptr()).flags) };
    Some((data as usize, dtype, flags & NPY_ARRAY_WRITEABLE != 0))
}

fn describe_tensor(array: &Dlpack, axes: &mut Axes) -> Option<(usize, Dtype, bool)> {
    let tensor = array.tensor();
    let dtype = match (tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes) {
        (DLDataTypeCode::FLOAT, 64, 1) => Dtype::F64,
        (DLDataTypeCode::FLOAT, 32, 1) => Dtype::F32,
        (DLDataTypeCode::FLOAT, 16, 1) => Dtype::F16,
        (DLDataTypeCode::BFLOAT, 16, 1) => Dtype::Bf16,
        _ => return None,
    };
    let (shape, strides) = (array.shape().ok()?, array.strides().ok()?);
    axes.extend(shape.iter().enumerate().map(|(axis, &size)| {
        let stride = strides.map_or_else(|| shape[axis + 1..].iter().product(), |all| all[axis]);
        (size as usize, stride as isize * dtype.size() as isize)
    }));
    let address =
        if tensor.data.is_null() { 0 } else { tensor.data as usize + tensor.byte_offset as usize };
    let writable = !array.flags().contains(DlpackFlags::READ_ONLY);
    (tensor.device.device_type == DLDeviceType::CPU).then_some((address, dtype, writable))
}
