//! Safe wrappers for the part of graft/c_api.h that the example uses.

use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::os::raw::{c_char, c_void};
use std::{mem, ptr, slice};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One of the header's opaque types.
type Handle = *mut c_void;

#[repr(C)]
struct DetectorOptions {
    struct_size: u32,
    threads: i32,
    provider: i32,
    confidence: f32,
    batch: i32,
    tile: i32,
    ort: *const c_char,
    preprocess: *const c_char,
}

/// The first fields of graft_detection. Graft owns the struct, so the rest may be left out.
#[repr(C)]
struct RawDetection {
    bounds: [f32; 4],
    score: f32,
    class_id: i32,
    name: *const c_char,
}

#[repr(C)]
struct RawTextLine {
    polygon: [f32; 8],
    text: *const c_char,
    score: f32,
}

#[link(name = "graft")]
extern "C" {
    fn graft_error_message(error: Handle) -> *const c_char;
    fn graft_error_free(error: Handle);

    fn graft_image_read(path: *const c_char, image: *mut Handle, error: *mut Handle) -> i32;
    fn graft_image_free(image: Handle);

    fn graft_detector_options_init(options: *mut DetectorOptions, size: u32);
    fn graft_detector_open(
        model: *const c_char,
        options: *const DetectorOptions,
        detector: *mut Handle,
        error: *mut Handle,
    ) -> i32;
    fn graft_detector_free(detector: Handle);
    fn graft_detector_warning(detector: Handle, index: i32) -> *const c_char;
    fn graft_detector_run(
        detector: Handle,
        images: *const Image,
        count: i32,
        results: *mut Handle,
        error: *mut Handle,
    ) -> i32;
    fn graft_detections_count(detections: Handle) -> i32;
    fn graft_detections_get(detections: Handle, index: i32) -> *const RawDetection;
    fn graft_detections_free(detections: Handle);

    fn graft_ocr_open(
        detector: *const c_char,
        recogniser: *const c_char,
        options: *const c_void,
        ocr: *mut Handle,
        error: *mut Handle,
    ) -> i32;
    fn graft_ocr_free(ocr: Handle);
    fn graft_ocr_warning(ocr: Handle, index: i32) -> *const c_char;
    fn graft_ocr_run(
        ocr: Handle,
        images: *const Image,
        count: i32,
        results: *mut Handle,
        error: *mut Handle,
    ) -> i32;
    fn graft_text_lines_count(lines: Handle) -> i32;
    fn graft_text_lines_get(lines: Handle, index: i32) -> *const RawTextLine;
    fn graft_text_lines_free(lines: Handle);
}

unsafe fn string(text: *const c_char) -> String {
    CStr::from_ptr(text).to_string_lossy().into_owned()
}

/// An object of Graft's, and the function that frees it.
struct Owned {
    handle: Handle,
    free: unsafe extern "C" fn(Handle),
}

// Graft lets threads share any object.
unsafe impl Send for Owned {}
unsafe impl Sync for Owned {}

impl Owned {
    /// `call` gets the places for the object and for the error, and returns a graft_status.
    unsafe fn new(
        free: unsafe extern "C" fn(Handle),
        call: impl FnOnce(*mut Handle, *mut Handle) -> i32,
    ) -> Result<Self> {
        let mut object = Owned {
            handle: ptr::null_mut(),
            free,
        };
        let mut error = Owned {
            handle: ptr::null_mut(),
            free: graft_error_free,
        };
        match call(&mut object.handle, &mut error.handle) {
            0 => Ok(object),
            _ => Err(string(graft_error_message(error.handle)).into()),
        }
    }

    unsafe fn texts(&self, at: unsafe extern "C" fn(Handle, i32) -> *const c_char) -> Vec<String> {
        (0..)
            .map(|index| at(self.handle, index))
            .take_while(|text| !text.is_null())
            .map(|text| string(text))
            .collect()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.free)(self.handle) }
    }
}

/// graft_image. It borrows its pixels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pixels: *const u8,
    width: i32,
    height: i32,
    stride: i32,
    format: i32,
    borrowed: PhantomData<&'a [u8]>,
}

#[allow(dead_code)] // for pixels of your own
#[derive(Clone, Copy)]
pub enum Format {
    Rgb = 1,
    Bgr = 2,
    Rgba = 3,
    Bgra = 4,
    Gray = 5,
}

impl<'a> Image<'a> {
    /// `rows` holds whole rows of `stride` bytes, the top one first.
    pub fn new(rows: &'a [u8], width: usize, stride: usize, format: Format) -> Result<Self> {
        Ok(Image {
            pixels: rows.as_ptr(),
            width: width.try_into()?,
            height: rows.len().checked_div(stride).unwrap_or(0).try_into()?,
            stride: stride.try_into()?,
            format: format as i32,
            borrowed: PhantomData,
        })
    }
}

/// A decoded picture file.
pub struct Picture(Owned);

impl Picture {
    pub fn read(path: &str) -> Result<Self> {
        let path = CString::new(path)?;
        unsafe {
            Owned::new(graft_image_free, |image, error| {
                graft_image_read(path.as_ptr(), image, error)
            })
            .map(Self)
        }
    }

    pub fn image(&self) -> Result<Image<'_>> {
        let raw: &Image = unsafe { &*self.0.handle.cast() };
        let (width, stride) = (raw.width as usize, raw.stride as usize);
        let rows = unsafe { slice::from_raw_parts(raw.pixels, raw.height as usize * stride) };
        Image::new(rows, width, stride, Format::Rgb)
    }
}

pub struct Detection {
    pub bounds: [f32; 4],
    pub score: f32,
    pub name: String,
}

pub struct Detector(Owned);

impl Detector {
    pub fn open(model: &str, confidence: f32) -> Result<Self> {
        let model = CString::new(model)?;
        unsafe {
            let mut options: DetectorOptions = mem::zeroed();
            graft_detector_options_init(&mut options, mem::size_of::<DetectorOptions>() as u32);
            options.confidence = confidence;
            Owned::new(graft_detector_free, |detector, error| {
                graft_detector_open(model.as_ptr(), &options, detector, error)
            })
            .map(Self)
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        unsafe { self.0.texts(graft_detector_warning) }
    }

    pub fn detect(&self, image: Image) -> Result<Vec<Detection>> {
        unsafe {
            let found = Owned::new(graft_detections_free, |results, error| {
                graft_detector_run(self.0.handle, &image, 1, results, error)
            })?;
            Ok((0..graft_detections_count(found.handle))
                .map(|index| &*graft_detections_get(found.handle, index))
                .map(|one| Detection {
                    bounds: one.bounds,
                    score: one.score,
                    name: string(one.name),
                })
                .collect())
        }
    }
}

pub struct TextLine {
    pub polygon: [f32; 8],
    pub score: f32,
    pub text: String,
}

pub struct Ocr(Owned);

impl Ocr {
    pub fn open(detector: &str, recogniser: &str) -> Result<Self> {
        let (det, rec) = (CString::new(detector)?, CString::new(recogniser)?);
        unsafe {
            Owned::new(graft_ocr_free, |ocr, error| {
                graft_ocr_open(det.as_ptr(), rec.as_ptr(), ptr::null(), ocr, error)
            })
            .map(Self)
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        unsafe { self.0.texts(graft_ocr_warning) }
    }

    pub fn read(&self, image: Image) -> Result<Vec<TextLine>> {
        unsafe {
            let lines = Owned::new(graft_text_lines_free, |results, error| {
                graft_ocr_run(self.0.handle, &image, 1, results, error)
            })?;
            Ok((0..graft_text_lines_count(lines.handle))
                .map(|index| &*graft_text_lines_get(lines.handle, index))
                .map(|line| TextLine {
                    polygon: line.polygon,
                    score: line.score,
                    text: string(line.text),
                })
                .collect())
        }
    }
}
