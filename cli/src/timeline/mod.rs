//! `prof timeline`: who ran on each CPU, and what each thread was doing, as a picture.

mod collect;
mod html;
mod perfetto;
mod picture;
mod svg;

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use prof_core::{Device, NameFilter};
use prof_sources::Input;

use crate::job::{Job, Printing, RunEngine};
use crate::output::{Destination, note};
use collect::Collector;
use picture::Picture;

/// Draw who ran on each CPU, and each busy thread's states, to FILE.svg, FILE.html or FILE.pftrace
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof timeline -o build.html -- make -j4                  a page to zoom and search
  prof timeline -o example.svg --input docs/example.prof   a still picture
  prof timeline -o system.pftrace -d 2                     for Perfetto")]
pub(crate) struct Options {
    /// Give this many threads a lane, those that ran or waited for a CPU the longest [default: 20, or 500 in HTML]
    #[arg(long, value_name = "COUNT")]
    top: Option<usize>,

    /// Draw only threads with these names or globs
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Svg,
    Html,
    Perfetto,
}

pub(crate) struct Timeline {
    options: Options,
    path: Box<Path>,
    output: Option<(Form, Destination)>,
    picture: Rc<RefCell<Picture>>,
}

impl Timeline {
    pub(crate) fn new(options: Options, path: &Path) -> Self {
        Self { options, path: path.into(), output: None, picture: Rc::default() }
    }
}

impl Job for Timeline {
    fn device(&mut self, file: Option<&Input>) -> Result<Box<dyn Device>> {
        let ending = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        let form = match ending.to_str() {
            Some("svg") => Form::Svg,
            Some("html" | "htm") => Form::Html,
            Some("pftrace" | "perfetto-trace") => Form::Perfetto,
            _ => bail!("{:?} must end in .svg, .html or .pftrace", self.path),
        };
        let in_cycles = file.is_some_and(|file| file.header().is_in_cycles());
        ensure!(
            !in_cycles || form != Form::Perfetto,
            "Perfetto needs times, not cycles; give --clock-hz"
        );
        self.picture.borrow_mut().in_cycles = in_cycles;
        self.output = Some((form, Destination::open(Some(&self.path))?));
        Ok(Box::new(Collector::new(self.picture.clone(), self.options.filter.clone())))
    }

    fn printing(&self) -> Printing {
        Printing::Losses
    }

    fn finish(&mut self, _: &mut RunEngine) -> Result<()> {
        let (Some((form, destination)), picture) = (self.output.take(), self.picture.take()) else {
            return Ok(());
        };
        ensure!(
            picture.spans() > 0,
            "there is nothing to draw: no thread in scope had a known state"
        );
        let top =
            picture.top(self.options.top.unwrap_or(if form == Form::Html { 500 } else { 20 }));
        let mut out = BufWriter::new(destination);
        match form {
            Form::Svg => svg::write(&mut out, &picture, &top),
            Form::Html => html::write(&mut out, &picture, &top),
            Form::Perfetto => perfetto::write(&mut out, &picture),
        }
        .and_then(|()| out.flush())
        .with_context(|| format!("cannot write to {:?}", self.path))?;
        note(&format!(
            "wrote {:?}: {}",
            self.path,
            picture.caption(if form == Form::Perfetto { usize::MAX } else { top.len() })
        ));
        Ok(())
    }
}
