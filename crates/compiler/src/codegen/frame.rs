//! Shares the nodes out among functions and their parts, and gives each value that leaves its part a place in the
//! runtime's frame.

use std::collections::{BTreeMap, HashMap};

use crate::ir::{Call, Effort, Graph, NONE, Op, Source, Value};

const PART_LINES: usize = 48;
/// No call is slow on tensors of at most this many elements.
const FEW_ELEMENTS: usize = 1 << 10;
/// A checkpoint follows each product. Each takes about 130 bytes of code, so passes share one.
const PASSES_PER_CHECKPOINT: usize = 4;

#[derive(Clone)]
pub enum Argument {
    /// A variable of the same part, by its value's number.
    Local(usize),
    Code(String),
}

#[derive(Clone)]
pub struct Line {
    /// In it, `_0`, `_1`… are the arguments.
    pub code: String,
    pub origin: usize,
    pub arguments: Vec<Argument>,
    /// Each result's number, and its place if it goes into the frame.
    pub results: Vec<(usize, Option<usize>)>,
    pub ends_in_checkpoint: bool,
}

impl Line {
    pub fn awaits(&self) -> bool {
        self.ends_in_checkpoint || self.code.contains(".await")
    }
}

#[derive(Default)]
pub struct Function {
    pub parts: Vec<Vec<Line>>,
    /// Places in the frame.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub struct Frame {
    pub prepare: Function,
    pub bodies: BTreeMap<usize, Function>,
    pub len: usize,
    /// The places that outlive `prepare`.
    pub kept: Vec<usize>,
}

/// A body's number, or `None` for `prepare`.
type Owner = Option<usize>;

/// A line before its values have places.
struct Draft<'g> {
    op: Op,
    origin: usize,
    inputs: Vec<Value<'g>>,
    outputs: Vec<Value<'g>>,
}

#[derive(Default)]
struct Life {
    /// The function that gives the value, and the part, if a line does.
    born: (Owner, Option<usize>),
    uses: Vec<(Owner, Option<usize>)>,
    place: Option<usize>,
    uses_written: usize,
}

#[derive(Default)]
struct Places {
    lives: HashMap<usize, Life>,
    len: usize,
}

impl Places {
    fn add(&mut self) -> usize {
        self.len += 1;
        self.len - 1
    }

    fn argument(&mut self, value: Value<'_>) -> Argument {
        let life = self.lives.entry(value.id).or_default();
        life.uses_written += 1;
        // A body may run again, so it leaves what belongs to the function around it.
        let is_last = life.uses_written == life.uses.len()
            && life.uses.iter().all(|(owner, _)| *owner == life.born.0);
        Argument::Code(match (value.source(), life.place) {
            (Source::Absent, _) => "Value::absent()".into(),
            (Source::Literal(bytes), _) => {
                let dims = value.fact().known_dims().unwrap_or_default();
                format!(
                    "ops::literal(Dtype({}), &{dims:?}, b\"{}\")",
                    value.dtype().0,
                    bytes.escape_ascii()
                )
            }
            (_, Some(place)) => format!("cx.{}({place})", if is_last { "take" } else { "get" }),
            (_, None) => return Argument::Local(value.id),
        })
    }

    /// `passes` counts those since the function's last checkpoint.
    fn line(
        &mut self,
        Draft {
            op,
            origin,
            inputs,
            outputs,
        }: Draft<'_>,
        passes: &mut usize,
    ) -> Line {
        let Op::Call(Call { code, effort, .. }) = op else {
            unreachable!("the passes leave no {op:?}")
        };
        let is_small =
            |value: &Value<'_>| value.fact().len().is_some_and(|len| len <= FEW_ELEMENTS);
        let all_are_small = inputs
            .iter()
            .chain(&outputs)
            .filter(|value| value.present().is_some())
            .all(is_small);
        *passes += match effort {
            _ if all_are_small || outputs.is_empty() => 0,
            Effort::View => 0,
            Effort::Pass => 1,
            Effort::Product => PASSES_PER_CHECKPOINT,
        };
        let ends_in_checkpoint = *passes >= PASSES_PER_CHECKPOINT;
        if ends_in_checkpoint {
            *passes = 0;
        }
        Line {
            code,
            origin,
            ends_in_checkpoint,
            arguments: inputs
                .into_iter()
                .map(|input| self.argument(input))
                .collect(),
            results: outputs
                .into_iter()
                .map(|output| (output.id, self.lives[&output.id].place))
                .collect(),
        }
    }
}

impl Frame {
    pub fn new<'g>(graph: &'g Graph<'g>) -> Self {
        let mut drafts: BTreeMap<Owner, Vec<Draft<'g>>> =
            BTreeMap::from([(None, Vec::new()), (Some(0), Vec::new())]);
        for node in graph.order().into_iter().map(|number| graph.node(number)) {
            node.op
                .bodies()
                .iter()
                .for_each(|&body| _ = drafts.entry(Some(body)).or_default());
            let owner = (!graph.value(node.outputs[0]).is_constant()).then_some(node.body);
            let outputs = node.outputs.iter().map(|&id| Value { graph, id }).collect();
            let draft = Draft {
                op: node.op,
                origin: node.origin,
                inputs: graph.values(&node.inputs),
                outputs,
            };
            drafts.entry(owner).or_default().push(draft);
        }

        // The runtime expects the slots, then the main body's inputs, then its outputs.
        let mut places = Places {
            len: graph.model.slots.len(),
            ..Places::default()
        };
        let mut functions: BTreeMap<Owner, Function> = drafts
            .keys()
            .map(|&owner| (owner, Function::default()))
            .collect();
        for ((&owner, lines), function) in drafts.iter_mut().zip(functions.values_mut()) {
            let body = owner
                .map(|body| graph.bodies.borrow()[body].clone())
                .unwrap_or_default();
            for id in body.inputs {
                function.inputs.push(places.add());
                places.lives.insert(
                    id,
                    Life {
                        born: (owner, None),
                        place: Some(places.len - 1),
                        ..Life::default()
                    },
                );
            }
            for output in graph.values(&body.outputs) {
                function.outputs.push(places.add());
                let call = Call::new(format!("Context::put(cx, {}, _0)", places.len - 1), NONE);
                lines.push(Draft {
                    op: Op::Call(call),
                    origin: usize::MAX,
                    inputs: vec![output],
                    outputs: Vec::new(),
                });
            }
        }

        let lines = || {
            drafts.iter().flat_map(|(&owner, lines)| {
                lines
                    .iter()
                    .enumerate()
                    .map(move |(at, it)| ((owner, Some(at / PART_LINES)), it))
            })
        };
        for (here, line) in lines() {
            line.outputs
                .iter()
                .for_each(|output| places.lives.entry(output.id).or_default().born = here);
            for input in &line.inputs {
                let life = places.lives.entry(input.id).or_default();
                life.uses.push(here);
                if let Source::Slot(slot) = input.source() {
                    life.place = Some(slot);
                }
            }
        }
        for Value { id, .. } in lines().flat_map(|(_, line)| &line.outputs) {
            if places.lives[id]
                .uses
                .iter()
                .any(|used| *used != places.lives[id].born)
            {
                let place = places.add();
                places.lives.entry(*id).or_default().place = Some(place);
            }
        }
        let outlives_prepare = |life: &&Life| {
            life.born.0.is_none() && life.uses.iter().any(|(owner, _)| owner.is_some())
        };
        let mut kept: Vec<usize> = places
            .lives
            .values()
            .filter(outlives_prepare)
            .filter_map(|life| life.place)
            .collect();
        kept.sort_unstable();

        for (lines, function) in drafts.into_values().zip(functions.values_mut()) {
            let mut passes = 0;
            let mut lines = lines
                .into_iter()
                .map(|draft| places.line(draft, &mut passes))
                .peekable();
            while lines.peek().is_some() {
                function
                    .parts
                    .push(lines.by_ref().take(PART_LINES).collect());
            }
        }
        let prepare = functions.remove(&None).unwrap_or_default();
        let bodies = functions
            .into_iter()
            .filter_map(|(owner, function)| Some((owner?, function)))
            .collect();
        Self {
            prepare,
            bodies,
            len: places.len,
            kept,
        }
    }
}
