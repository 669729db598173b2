//! The types that each entry of `for_each_call!` becomes.

use serde::Serialize;

use crate::for_each_call;

/// Where a call needs an input's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    Any,
    /// The compiler puts a `Read` ahead of the call, unless the tensor is sure to be there.
    Host,
}

/// How long a call may take, which decides where a run can pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// It mostly touches no elements.
    View,
    /// It touches each element about once.
    Pass,
    /// It touches each many times, or packs weights.
    Product,
    /// It waits for the device or runs a body, so it is awaited.
    Wait,
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub name: &'static str,
    pub residence: Residence,
}

/// An entry of `for_each_call!`, without its settings.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub name: &'static str,
    pub inputs: &'static [Input],
    /// Stands for any number of further inputs.
    pub rest: Option<Input>,
    pub effort: Effort,
}

impl Declaration {
    pub fn residence(&self, position: usize) -> Residence {
        let input = self.inputs.get(position).or(self.rest.as_ref());
        input.expect("a call is made with its own inputs").residence
    }
}

/// One of the types in `call`.
pub trait TypedCall: Clone + Into<Call> {
    /// Its namesake in `inputs`. `V` is the compiler's or the runtime's kind of value.
    type Inputs<V>: NamedInputs<V>;

    fn from_call(call: &Call) -> Option<&Self>;
}

/// One of the types in `inputs`. A plan lists a call's inputs in the order of their declaration.
pub trait NamedInputs<V> {
    fn from_list(list: impl Iterator<Item = V>) -> Self;
    fn into_list(self) -> Vec<V>;
}

macro_rules! input {
    () => {
        None
    };
    ($name:ident: $residence:ident) => {
        Some(Input {
            name: stringify!($name),
            residence: Residence::$residence,
        })
    };
}

macro_rules! declare {
    ($(
        $(#[$doc:meta])*
        $name:ident($($input:ident: $residence:ident),* $(; $rest:ident: $rest_residence:ident)?)
        { $($setting:ident: $type:ty),* }: $effort:ident;
    )+) => {
        /// Each call with its settings.
        pub mod call {
            use crate::*;

            $(
                $(#[$doc])*
                #[derive(Clone, Debug, PartialEq, serde::Serialize)]
                pub struct $name { $(pub $setting: $type),* }
            )+
        }

        /// Each call's tensors, by name.
        pub mod inputs {
            $(
                pub struct $name<V> { $(pub $input: V,)* $(pub $rest: Vec<V>)? }
            )+
        }

        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Call {
            $($name(call::$name)),+
        }

        impl Call {
            pub fn declaration(&self) -> &'static Declaration {
                match self {$(
                    Self::$name(_) => &Declaration {
                        name: stringify!($name),
                        inputs: &[$(Input { name: stringify!($input), residence: Residence::$residence }),*],
                        rest: input!($($rest: $rest_residence)?),
                        effort: Effort::$effort,
                    },
                )+}
            }
        }

        $(
            impl From<call::$name> for Call {
                fn from(call: call::$name) -> Self {
                    Self::$name(call)
                }
            }

            impl TypedCall for call::$name {
                type Inputs<V> = inputs::$name<V>;

                fn from_call(call: &Call) -> Option<&Self> {
                    if let Call::$name(call) = call { Some(call) } else { None }
                }
            }

            impl<V> NamedInputs<V> for inputs::$name<V> {
                fn from_list(mut list: impl Iterator<Item = V>) -> Self {
                    Self {
                        $($input: list.next().expect("a call is made with its own inputs"),)*
                        $($rest: list.by_ref().collect())?
                    }
                }

                fn into_list(self) -> Vec<V> {
                    [$(self.$input),*].into_iter()$(.chain(self.$rest))?.collect()
                }
            }
        )+
    };
}

for_each_call!(declare);

impl Call {
    /// The bodies that it may run, by number.
    pub fn bodies(&self) -> Vec<usize> {
        match self {
            Self::If(call) => vec![call.then_branch, call.else_branch],
            Self::Loop(call) => vec![call.body],
            Self::Scan(call) => vec![call.body],
            Self::BatchedScan(call) => vec![call.body],
            Self::SequenceMap(call) => vec![call.body],
            _ => Vec::new(),
        }
    }

    /// Whether equal inputs give equal results, with no other values involved.
    pub fn is_pure(&self) -> bool {
        self.bodies().is_empty() && !matches!(self, Self::Random(_) | Self::Multinomial(_))
    }
}
