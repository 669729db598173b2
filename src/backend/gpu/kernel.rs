//! Describes one dispatch. Sizes and strides are uniforms, so they never call for another pipeline.

use std::fmt::Write as _;

use onnx_kiln_plan::program::{MAX_STEPS, Program};

use super::program;
use crate::Layout;
use crate::backend::{Buffer, Epilogue, Operand, View};

/// The most axes that a kernel walks, after neighbours that are adjacent in memory have been merged.
pub const MAX_AXES: usize = 10;

/// The text of a file in `wgsl/`.
macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!("wgsl/", $name, ".wgsl"))
    };
}

pub(super) use wgsl;

type Name = &'static str;

/// All that a shader's source depends on.
#[derive(Clone, Copy)]
enum Part<'a> {
    Source(&'static str),
    Constant(Name, usize),
    /// A member of the uniform `p`, and its type.
    Field(Name, Name),
    /// A member of `p` with this many `vec4i`.
    Array(Name, usize),
    /// A read-only array, and its element's type.
    Input(Name, Name),
    /// `fn NAME_at(index)`: where a layout's element lies.
    Table(Name),
    /// `fn NAME_of(index)`: an element of an input, or else this literal.
    Optional(Name, Option<Name>),
    Program(Program<'a>, program::Operands),
    /// `fn NAME(argument)`
    Function(Name, Program<'a>),
    /// An extension of WGSL.
    Enable(Name),
    /// A member of the private `invocation`, and the built-in value that it holds.
    Builtin(Name, Name),
}

#[derive(Clone)]
pub struct Kernel<'a> {
    parts: Vec<Part<'a>>,
    pub uniforms: Vec<u32>,
    pub inputs: Vec<&'a Buffer>,
    /// False if a layout had more axes or elements than a shader can walk.
    pub fits: bool,
}

impl<'a> Kernel<'a> {
    /// `source` defines `run(group, thread)`, and writes to `out`, an array of `output`.
    pub fn new(source: &'static str, output: Name) -> Self {
        let parts = vec![
            Part::Field("groups", "i32"),
            Part::Input("out", output),
            Part::Builtin("thread", "local_invocation_index"),
            Part::Source(source),
        ];
        Self {
            parts,
            uniforms: vec![0],
            inputs: Vec::new(),
            fits: true,
        }
    }

    fn with(mut self, part: Part<'a>) -> Self {
        self.parts.push(part);
        self
    }

    fn words(mut self, part: Part<'a>, alignment: usize, words: &[u32]) -> Self {
        self.uniforms
            .resize(self.uniforms.len().next_multiple_of(alignment), 0);
        self.uniforms.extend_from_slice(words);
        self.with(part)
    }

    pub fn source(self, source: &'static str) -> Self {
        self.with(Part::Source(source))
    }

    pub fn enable(self, extension: Name) -> Self {
        self.with(Part::Enable(extension))
    }

    /// Enables subgroups, and defines `invocation.in_subgroup`.
    pub fn subgroups(self) -> Self {
        self.enable("subgroups")
            .with(Part::Builtin("in_subgroup", "subgroup_invocation_id"))
    }

    /// Each value of a constant makes another pipeline, so it must not depend on the sizes of a model's inputs.
    pub fn constant(self, name: Name, value: usize) -> Self {
        self.with(Part::Constant(name, value))
    }

    pub fn int(self, name: Name, value: usize) -> Self {
        self.signed(name, value as isize)
    }

    pub fn signed(self, name: Name, value: isize) -> Self {
        self.words(Part::Field(name, "i32"), 1, &[value as u32])
    }

    pub fn float(self, name: Name, value: f32) -> Self {
        self.words(Part::Field(name, "f32"), 1, &[value.to_bits()])
    }

    pub fn pair(self, name: Name, values: [usize; 2]) -> Self {
        self.vector(name, &values.map(|value| value as isize))
    }

    /// Two or four integers.
    pub fn vector(self, name: Name, values: &[isize]) -> Self {
        let words: Vec<u32> = values.iter().map(|&value| value as u32).collect();
        self.words(
            Part::Field(name, if words.len() == 2 { "vec2i" } else { "vec4i" }),
            words.len(),
            &words,
        )
    }

    /// Three integers for each axis.
    pub fn axes(mut self, name: Name, axes: &[[isize; 3]]) -> Self {
        self.fits &= axes.len() <= MAX_AXES;
        let mut words = [[0; 4]; MAX_AXES];
        for (to, &[a, b, c]) in words.iter_mut().zip(axes) {
            *to = [a as u32, b as u32, c as u32, 0];
        }
        self.words(Part::Array(name, MAX_AXES), 4, words.as_flattened())
    }

    pub fn input(mut self, name: Name, element: Name, buffer: &'a Buffer) -> Self {
        self.inputs.push(buffer);
        self.with(Part::Input(name, element))
    }

    /// Defines `NAME_at(index)`, the position of the layout's element with that row-major index.
    pub fn table(mut self, name: Name, layout: &Layout) -> Self {
        let [
            Layout {
                dims,
                strides,
                offset,
            },
        ] = Layout::coalesce([layout]);
        self.fits &= layout.len() <= i32::MAX as usize;
        // The outermost axis takes what is left of the index, so a dense layout needs no division.
        let mut axes = vec![[
            dims.len() as isize,
            offset as isize,
            strides.first().copied().unwrap_or(0),
        ]];
        axes.extend(
            dims.iter()
                .zip(&strides)
                .skip(1)
                .rev()
                .map(|(&size, &stride)| [size as isize, stride, 0]),
        );
        self.axes(name, &axes).with(Part::Table(name))
    }

    /// The input `NAME`, and `NAME_at(index)`.
    pub fn view(self, name: Name, buffer: &'a Buffer, layout: &Layout) -> Self {
        self.input(name, "f32", buffer).table(name, layout)
    }

    /// Defines `NAME_of(position)`, which counts from the view's offset, and is `otherwise` without a view.
    pub fn optional(self, name: Name, view: Option<&'a View>, otherwise: Name) -> Self {
        match view {
            Some(view) => self
                .input(name, "f32", &view.buffer)
                .int(name, view.layout.offset)
                .with(Part::Optional(name, None)),
            None => self.with(Part::Optional(name, Some(otherwise))),
        }
    }

    /// Defines `program(index, sum)`, for a result whose axes lie in memory in `order`.
    pub fn program(
        mut self,
        program: Program<'a>,
        operands: &'a [Operand],
        order: &[usize],
        takes_sum: bool,
    ) -> Self {
        let mut kinds = program::Operands {
            takes_sum,
            tensors: 0,
        };
        let mut names = program::TENSORS.into_iter();
        let mut scalars = vec![0; operands.len().next_multiple_of(4)];
        for (number, operand) in operands.iter().enumerate() {
            match operand {
                Operand::Scalar(value) => scalars[number] = value.to_bits(),
                Operand::Tensor(view) => {
                    kinds.tensors |= 1 << number;
                    let name = names.next().expect("a program has at most six tensors");
                    self = self.view(name, &view.buffer, &view.layout.permute(order));
                }
            }
        }
        if !scalars.is_empty() {
            self = self.words(Part::Array("scalars", scalars.len() / 4), 4, &scalars);
        }
        self.source(wgsl!("math"))
            .with(Part::Program(program, kinds))
    }

    /// Defines `NAME(argument)`, from a program with one operand. It needs `wgsl/math.wgsl`.
    pub fn function(self, name: Name, program: Program<'a>) -> Self {
        self.with(Part::Function(name, program))
    }

    /// Defines `bias_of(channel)` and `program(index, sum)`.
    pub fn epilogue(self, epilogue: &'a Epilogue<'a>, order: &[usize]) -> Self {
        self.optional("bias", epilogue.bias.as_ref(), "0.0")
            .program(epilogue.program, &epilogue.operands, order, true)
    }

    /// Equal only for kernels with the same source, and far cheaper to make. All text is static, so its address will do.
    /// A program may be freed, and another take its address, so its steps are spelled out.
    pub fn key(&self) -> Vec<usize> {
        let at = |text: &str| text.as_ptr() as usize;
        let mut key = Vec::with_capacity(4 * self.parts.len() + MAX_STEPS);
        for part in &self.parts {
            key.extend(match *part {
                Part::Source(source) => [0, at(source), source.len(), 0],
                Part::Constant(name, value) => [1, at(name), name.len(), value],
                Part::Field(name, kind) => [2, at(name), name.len(), at(kind)],
                Part::Array(name, len) => [3, at(name), name.len(), len],
                Part::Input(name, element) => [4, at(name), name.len(), at(element)],
                Part::Table(name) => [5, at(name), name.len(), 0],
                Part::Optional(name, otherwise) => {
                    [6, at(name), name.len(), otherwise.map_or(0, at)]
                }
                Part::Function(name, steps) => [7, at(name), name.len(), steps.len()],
                Part::Program(steps, program::Operands { takes_sum, tensors }) => [
                    8 + usize::from(takes_sum),
                    tensors as u32 as usize,
                    (tensors >> 32) as usize,
                    steps.len(),
                ],
                Part::Enable(name) => [10, at(name), name.len(), 0],
                Part::Builtin(name, builtin) => [11, at(name), name.len(), at(builtin)],
            });
            if let Part::Function(_, steps) | Part::Program(steps, _) = *part {
                program::spell(steps, &mut key);
            }
        }
        key
    }

    pub fn wgsl(&self) -> String {
        let (mut fields, mut text, mut binding) = (String::new(), String::from(wgsl!("entry")), 0);
        let (mut directives, mut builtins) = (String::new(), String::new());
        for part in &self.parts {
            let written = match *part {
                Part::Enable(name) => writeln!(directives, "enable {name};"),
                Part::Builtin(name, builtin) => {
                    writeln!(builtins, "  @builtin({builtin}) {name}: u32,")
                }
                Part::Source(source) => text.write_str(source),
                Part::Constant(name, value) => writeln!(text, "const {name} = {value}i;"),
                Part::Field(name, kind) => writeln!(fields, "  {name}: {kind},"),
                Part::Array(name, len) => writeln!(fields, "  {name}: array<vec4i, {len}>,"),
                Part::Input(name, element) => {
                    binding += 1;
                    let access = if binding == 1 { "read_write" } else { "read" };
                    writeln!(
                        text,
                        "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;"
                    )
                }
                Part::Table(name) => text.write_str(&wgsl!("table").replace("NAME", name)),
                Part::Optional(name, None) => {
                    writeln!(
                        text,
                        "fn {name}_of(at: i32) -> f32 {{ return {name}[p.{name} + at]; }}"
                    )
                }
                Part::Optional(name, Some(value)) => {
                    writeln!(text, "fn {name}_of(at: i32) -> f32 {{ return {value}; }}")
                }
                Part::Program(steps, operands) => {
                    writeln!(
                        text,
                        "fn program(index: i32, sum: f32) -> f32 {}",
                        program::body(steps, operands)
                    )
                }
                Part::Function(name, steps) => {
                    let operands = program::Operands {
                        takes_sum: true,
                        tensors: 0,
                    };
                    writeln!(
                        text,
                        "fn {name}(sum: f32) -> f32 {}",
                        program::body(steps, operands)
                    )
                }
            };
            written.expect("a String takes any text");
        }
        format!(
            "{directives}struct Invocation {{\n{builtins}}}\nstruct Uniforms {{\n{fields}}}\n{text}"
        )
    }
}

#[cfg(test)]
mod tests {
    use onnx_kiln_plan::{Binary, Step, Unary};

    use super::*;

    fn keys(program: Program<'_>) -> [Vec<usize>; 2] {
        let kernel = Kernel::new(wgsl!("map"), "f32");
        [
            kernel.clone().program(program, &[], &[], true).key(),
            kernel.function("activate", program).key(),
        ]
    }

    #[test]
    fn programs_that_take_turns_at_one_address_have_different_keys() {
        let last_steps = [
            Step::Load(0),
            Step::Load(1),
            Step::Const(0.0),
            Step::Const(-0.0),
            Step::Unary(Unary::Abs, 0),
            Step::Unary(Unary::Abs, 1),
            Step::Unary(Unary::Neg, 0),
            Step::Binary(Binary::Add, 0, 0),
            Step::Binary(Binary::Add, 0, 1),
            Step::Binary(Binary::Add, 1, 0),
            Step::Binary(Binary::Sub, 0, 0),
            Step::Select(0, 0, 0),
            Step::Select(0, 0, 1),
            Step::Select(0, 1, 0),
            Step::Select(1, 0, 0),
        ];
        let mut program = [Step::Load(0); 3];
        let mut seen = std::collections::HashSet::new();
        for step in last_steps {
            program[2] = step;
            for key in keys(&program) {
                assert!(seen.insert(key), "{step:?} has the key of another step");
            }
        }
    }

    #[test]
    fn equal_programs_at_different_addresses_have_one_key() {
        let program = vec![Step::Const(f32::NAN), Step::Unary(Unary::Abs, 0)];
        assert_eq!(keys(&program), keys(&program.clone()));
    }
}
