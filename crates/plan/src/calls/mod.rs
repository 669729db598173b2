//! Every call that a plan can make of the runtime, in one file for each family.

pub(crate) mod classical;
pub(crate) mod contrib;
pub(crate) mod control;
pub(crate) mod quantized;
pub(crate) mod signal;
pub(crate) mod tensor;
pub(crate) mod vision;

/// Gives the list of all calls to another macro. An entry reads
///
/// ```text
/// Name(input: Residence, …; rest: Residence) { setting: Type, … }: Effort;
/// ```
///
/// Inputs are tensors, and `rest` stands for any number of further ones. Settings are known at compile time. The call
/// becomes the types `call::Name` and `inputs::Name`, and the runtime implements `Run` for it.
///
/// Each family's macro adds its entries to those before it, and comes back here for the next.
#[macro_export]
macro_rules! for_each_call {
    ($receiver:ident) => {
        $crate::for_each_call! {
            $receiver
            [tensor_calls control_calls quantized_calls vision_calls signal_calls classical_calls contrib_calls]
        }
    };
    ($receiver:ident [$family:ident $($later:ident)*] $($entries:tt)*) => {
        $crate::$family! { $receiver [$($later)*] $($entries)* }
    };
    ($receiver:ident [] $($entries:tt)*) => {
        $receiver! { $($entries)* }
    };
}
