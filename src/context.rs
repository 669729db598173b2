//! The state of one load or run, which every operator is given.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use onnx_kiln_plan::Place;
use web_time::Instant;

use crate::backend::{Engine, View, call};
use crate::model::Code;
use crate::ops::Generator;
use crate::pause::Slice;
use crate::value::{Storage, Strings};
use crate::{Error, Result, Value};

/// A node as its file names it.
pub struct NodeName {
    pub name: String,
    pub op: String,
}

impl std::fmt::Display for NodeName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Node '{}' ({})", self.name, self.op)
    }
}

/// The generator of each random node that has run, with the node's number.
pub(crate) type Generators = Rc<RefCell<Vec<(usize, Generator)>>>;

const NO_NODE: usize = usize::MAX;

thread_local! {
    static NODES: RefCell<Rc<[NodeName]>> = RefCell::default();
    static NODE: Cell<usize> = const { Cell::new(NO_NODE) };
}

/// The node that this thread is computing. A panic hook has no other way to reach it.
pub fn current_node() -> Option<String> {
    NODES.with_borrow(|nodes| nodes.get(NODE.get()).map(NodeName::to_string))
}

pub struct Context<'a> {
    pub(crate) engine: &'a Engine,
    code: &'a dyn Code,
    nodes: Rc<[NodeName]>,
    pub(crate) frame: RefCell<Vec<Option<Value>>>,
    /// In a profiled run: each node that started, and when.
    pub(crate) marks: Option<RefCell<Vec<(usize, Instant)>>>,
    pub(crate) slice: Slice,
    /// Of all Loop and Scan nodes together.
    pub(crate) iterations: Cell<u64>,
    /// Whether the inputs are made up, for a warm-up.
    pub(crate) is_trial: bool,
    pub(crate) generators: Generators,
    pub(crate) strings: RefCell<Strings>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        code: &'a dyn Code,
        nodes: &Rc<[NodeName]>,
        frame: Vec<Option<Value>>,
    ) -> Self {
        NODES.set(nodes.clone());
        Self {
            engine,
            code,
            nodes: nodes.clone(),
            frame: RefCell::new(frame),
            marks: None,
            slice: Slice::start(),
            iterations: Cell::new(0),
            is_trial: false,
            generators: Generators::default(),
            strings: RefCell::default(),
        }
    }

    /// The number that `at` was last given.
    pub(crate) fn node(&self) -> usize {
        NODE.get()
    }

    /// Says which node the next operator stands for.
    #[inline(never)]
    pub fn at(&self, node: usize) -> &Self {
        NODE.set(node);
        if let Some(marks) = &self.marks {
            marks.borrow_mut().push((node, Instant::now()));
            call!(self.engine, mark());
        }
        self
    }

    /// Ahead of a pause, whose time and panics are no node's. Returns the node that was under way.
    pub(crate) fn step_out(&self) -> usize {
        let node = self.node();
        self.at(NO_NODE);
        node
    }

    /// After a pause, in which other sessions may have run on this thread.
    pub(crate) fn step_in(&self, node: usize) {
        NODES.set(self.nodes.clone());
        NODE.set(node);
    }

    /// Names the node in an error that a plan returned.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match current_node() {
            Some(node) => error.at(node),
            None => error,
        }
    }

    #[inline(never)]
    pub fn get(&self, place: Place) -> Value {
        self.frame.borrow()[place]
            .clone()
            .expect("the compiler stores a value before it loads it")
    }

    /// Like `get`, for the last time.
    #[inline(never)]
    pub fn take(&self, place: Place) -> Value {
        self.frame.borrow_mut()[place]
            .take()
            .expect("the compiler stores a value before it loads it")
    }

    #[inline(never)]
    pub fn put(&self, place: Place, value: Value) {
        self.frame.borrow_mut()[place] = Some(value);
    }

    /// Takes the body's inputs out of `values`, and leaves its outputs there.
    pub(crate) async fn call_body(&'a self, number: usize, values: &mut Vec<Value>) -> Result<()> {
        let interface = &self.code.header().bodies[number];
        for (&place, value) in interface.inputs.iter().zip(values.drain(..)) {
            self.put(place, value);
        }
        self.code.body(number, self).await?;
        for &place in &*interface.outputs {
            values.push(self.take(place));
        }
        Ok(())
    }

    /// A value on the device. One from the host is uploaded the first time.
    pub(crate) fn view(&self, value: &Value) -> Result<View> {
        let buffer = match value.storage() {
            Storage::Device(buffer) => buffer.clone(),
            Storage::Host(host) => match host.on_device(value.dtype()) {
                Some(buffer) => buffer.clone(),
                None => {
                    let buffer = call!(self.engine, upload(value.buffer_as_f32()?))?;
                    host.uploaded.get_or_init(|| buffer).clone()
                }
            },
            Storage::Sequence(_) => unreachable!("the compiler tells sequences from tensors"),
            Storage::Packed(_) | Storage::Object(_) => {
                unreachable!("what is packed goes only to the call that it was packed for")
            }
        };
        Ok(View {
            buffer,
            layout: value.layout().clone(),
        })
    }

    /// Like `view`, in row-major order.
    pub(crate) fn contiguous_view(&self, value: &Value) -> Result<View> {
        let view = self.view(value)?;
        if view.layout.is_contiguous() {
            Ok(view)
        } else {
            call!(self.engine, copy(&view))
        }
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        NODE.set(NO_NODE);
    }
}
