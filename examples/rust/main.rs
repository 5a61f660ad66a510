//! Prints the objects or the text in a picture, through Graft's C API. It needs no crate:
//!
//!     rustc --edition 2021 main.rs -L "$GRAFT/lib" -C link-arg=-Wl,-rpath,"$GRAFT/lib"

mod graft;

use graft::{Detector, Ocr, Picture, Result};
use std::{env, process::ExitCode};

fn warn(warnings: Vec<String>) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["detect", model, picture] => {
            let detector = Detector::open(model, 0.5)?;
            warn(detector.warnings());
            for one in detector.detect(Picture::read(picture)?.image()?)? {
                println!("{:.2} {:.0?} {}", one.score, one.bounds, one.name);
            }
        }
        ["ocr", detector, recogniser, picture] => {
            let ocr = Ocr::open(detector, recogniser)?;
            warn(ocr.warnings());
            for line in ocr.read(Picture::read(picture)?.image()?)? {
                println!("{:.2} {:.0?} {}", line.score, line.polygon, line.text);
            }
        }
        _ => return Err("give `detect MODEL PICTURE` or `ocr DETECTOR RECOGNISER PICTURE`".into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
