//! Turns names into numbers, scope by scope, and inlines local functions.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::decode::{self, Argument, Function, Opsets};
use crate::{Attribute, Body, Fault, Graph, Id, Node, ReadError, Slot, limits, weights};

/// A graph in the file's order. A value with an alias is another name for that value.
pub struct Resolved {
    pub graph: Graph,
    pub aliases: Vec<Option<Id>>,
}

pub fn too_deep() -> ReadError {
    ReadError::new(
        Fault::Limit,
        format!(
            "its subgraphs and functions nest more than {} deep",
            limits::NESTING
        ),
    )
}

struct Scope<'a> {
    values: BTreeMap<&'a str, Option<Id>>,
    /// A subgraph sees the values around it. A function does not.
    outer: Option<&'a Scope<'a>>,
    /// The attributes of the call, inside a function.
    arguments: &'a [(&'a str, Attribute)],
    opsets: &'a Opsets,
    body: usize,
    depth: usize,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Result<Option<Id>, ReadError> {
        match (self.values.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(value), _) => Ok(*value),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(ReadError::malformed(format!(
                "nothing produces the value '{name}'"
            ))),
        }
    }

    fn require(&self, name: &str) -> Result<Id, ReadError> {
        self.find(name)?
            .ok_or_else(|| ReadError::malformed(format!("the output '{name}' has no value")))
    }
}

fn is_constant_value(name: &str, attribute: &Attribute) -> bool {
    matches!(
        (name, attribute),
        ("value", Attribute::Tensor(_))
            | ("value_float", Attribute::Float(_))
            | ("value_floats", Attribute::Floats(_))
            | ("value_int", Attribute::Int(_))
            | ("value_ints", Attribute::Ints(_))
            | ("value_string", Attribute::Text(_))
            | ("value_strings", Attribute::Texts(_))
    )
}

/// For the nodes that vanish here, and that the compiler therefore cannot refuse.
fn check_attributes(
    node: &decode::Node,
    attributes: &[(&str, Attribute)],
    is_known: &dyn Fn(&str, &Attribute) -> bool,
) -> Result<(), ReadError> {
    match attributes
        .iter()
        .find(|(name, value)| !is_known(name, value))
    {
        Some((name, _)) => Err(ReadError::malformed(format!(
            "the node '{}' has an attribute '{name}' that {} does not take",
            node.label(),
            node.op
        ))),
        None => Ok(()),
    }
}

struct Resolver<'m> {
    resolved: Resolved,
    functions: &'m [Function],
    nodes_seen: usize,
}

pub fn resolve(model: decode::Model) -> Result<Resolved, ReadError> {
    let graph = Graph {
        outputs: model.graph.outputs.clone(),
        ..Graph::default()
    };
    let resolved = Resolved {
        graph,
        aliases: Vec::new(),
    };
    let mut resolver = Resolver {
        resolved,
        functions: &model.functions,
        nodes_seen: 0,
    };
    for tensor in model.tensors {
        resolver.slot(tensor);
    }
    let root = Scope {
        values: BTreeMap::new(),
        outer: None,
        arguments: &[],
        opsets: &model.opsets,
        body: 0,
        depth: 0,
    };
    resolver.body(&model.graph, &root)?;
    Ok(resolver.resolved)
}

impl Resolver<'_> {
    fn value(&mut self, name: &str) -> Id {
        self.resolved.graph.names.push(name.into());
        self.resolved.aliases.push(None);
        self.resolved.aliases.len() - 1
    }

    /// The file's tensors come first, so a tensor's number is also its value's.
    fn slot(&mut self, slot: Slot) -> Id {
        let value = self.value("");
        self.resolved.graph.slots.push(Slot { value, ..slot });
        value
    }

    fn body(&mut self, graph: &decode::Graph, outer: &Scope<'_>) -> Result<usize, ReadError> {
        let body = self.resolved.graph.bodies.len();
        self.resolved.graph.bodies.push(Body::default());
        let mut scope = Scope {
            values: BTreeMap::new(),
            outer: Some(outer),
            body,
            depth: outer.depth + 1,
            ..*outer
        };
        for (name, tensor) in &graph.initializers {
            self.resolved.graph.names[*tensor].clone_from(name);
            scope.values.insert(name, Some(*tensor));
        }
        // Older exporters list the weights among the inputs too.
        let is_weight = |name: &str| graph.initializers.iter().any(|(weight, _)| weight == name);
        for port in graph.inputs.iter().filter(|port| !is_weight(&port.name)) {
            let value = self.value(&port.name);
            if scope.values.insert(&port.name, Some(value)).is_some() {
                return Err(ReadError::malformed(format!(
                    "two inputs are named '{}'",
                    port.name
                )));
            }
            self.resolved.graph.bodies[body].inputs.push(value);
            self.resolved
                .graph
                .inputs
                .extend((body == 0).then(|| port.clone()));
        }
        let scope = self.nodes(&graph.nodes, scope)?;
        let outputs = graph.outputs.iter().map(|port| scope.require(&port.name));
        self.resolved.graph.bodies[body].outputs = outputs.collect::<Result<_, _>>()?;
        Ok(body)
    }

    fn nodes<'a>(
        &mut self,
        nodes: &'a [decode::Node],
        mut scope: Scope<'a>,
    ) -> Result<Scope<'a>, ReadError> {
        self.nodes_seen += nodes.len();
        if scope.depth > limits::NESTING + 1 {
            return Err(too_deep());
        }
        if self.nodes_seen > limits::NODES {
            return Err(ReadError::new(
                Fault::Limit,
                format!("it has more than {} nodes", limits::NODES),
            ));
        }
        // All outputs are declared first, since not every tool sorts its nodes.
        let mut outputs = Vec::new();
        for node in nodes {
            let values: Vec<Id> = node.outputs.iter().map(|name| self.value(name)).collect();
            for (name, &value) in node
                .outputs
                .iter()
                .zip(&values)
                .filter(|(name, _)| !name.is_empty())
            {
                if scope.values.insert(name, Some(value)).is_some() {
                    return Err(ReadError::malformed(format!(
                        "two values are named '{name}'"
                    )));
                }
            }
            outputs.push(values);
        }
        nodes
            .iter()
            .zip(outputs)
            .try_for_each(|(node, outputs)| self.node(node, outputs, &scope))?;
        Ok(scope)
    }

    fn attributes<'a>(
        &mut self,
        arguments: &'a [(String, Argument)],
        callee: &decode::Node,
        scope: &Scope<'_>,
    ) -> Result<Vec<(&'a str, Attribute)>, ReadError> {
        // A map puts them in order of name.
        let mut sorted = BTreeMap::new();
        for (position, (name, _)) in arguments.iter().enumerate() {
            sorted.insert(name.as_str(), Some(position));
        }
        let mut attributes = Vec::new();
        for (name, argument) in sorted
            .into_values()
            .flatten()
            .map(|position| &arguments[position])
        {
            let attribute = match argument {
                Argument::Plain(attribute) => Some(Cow::Borrowed(attribute)),
                Argument::Tensor(tensor) => Some(Cow::Owned(Attribute::Tensor(*tensor))),
                Argument::Graph(graph) => {
                    Some(Cow::Owned(Attribute::Body(self.body(graph, scope)?)))
                }
                Argument::Reference(to) => scope
                    .arguments
                    .iter()
                    .find(|(key, _)| key == to)
                    .map(|(_, it)| Cow::Borrowed(it)),
            };
            let Some(attribute) = attribute else { continue };
            let is_learned = weights::is_learned(&callee.domain, &callee.op, name);
            let slot = is_learned.then(|| self.learned(name, &attribute)).flatten();
            attributes.push((
                name.as_str(),
                slot.unwrap_or_else(|| attribute.into_owned()),
            ));
        }
        Ok(attributes)
    }

    fn node(
        &mut self,
        node: &decode::Node,
        outputs: Vec<Id>,
        scope: &Scope<'_>,
    ) -> Result<(), ReadError> {
        let mut inputs = node
            .inputs
            .iter()
            .map(|name| scope.find(name))
            .collect::<Result<Vec<_>, _>>()?;
        while inputs.pop_if(|input| input.is_none()).is_some() {}
        let mut attributes = self.attributes(&node.attributes, node, scope)?;

        let functions = self.functions;
        let results = if let Some(function) = functions
            .iter()
            .find(|function| function.name == node.callee)
        {
            let has_default = |name: &str| function.defaults.iter().any(|(key, _)| key == name);
            check_attributes(node, &attributes, &|name, _| {
                has_default(name) || function.attributes.iter().any(|key| key == name)
            })?;
            attributes.extend(self.attributes(&function.defaults, node, scope)?);
            let passed = inputs.iter().copied().chain(std::iter::repeat(None));
            let mut values = BTreeMap::new();
            values.extend(function.inputs.iter().map(String::as_str).zip(passed));
            let (arguments, opsets, depth) =
                (attributes.as_slice(), &function.opsets, scope.depth + 1);
            let inner = Scope {
                values,
                outer: None,
                arguments,
                opsets,
                body: scope.body,
                depth,
            };
            let inner = self.nodes(&function.nodes, inner)?;
            function
                .outputs
                .iter()
                .map(|name| inner.require(name))
                .collect::<Result<_, _>>()?
        } else if let ("", "Identity", [Some(input)]) =
            (node.domain.as_str(), node.op.as_str(), inputs.as_slice())
        {
            check_attributes(node, &attributes, &|_, _| false)?;
            vec![*input]
        } else if let ("", "Constant", [(_, value)]) = (
            node.domain.as_str(),
            node.op.as_str(),
            attributes.as_slice(),
        ) && let Some(value) = self.constant(value)
        {
            check_attributes(node, &attributes, &is_constant_value)?;
            self.resolved.graph.names[value] = node.outputs.concat();
            vec![value]
        } else {
            let opset = scope
                .opsets
                .iter()
                .find(|(domain, _)| *domain == node.domain)
                .map_or(1, |opset| opset.1);
            let op = if node.domain.is_empty() {
                node.op.clone()
            } else {
                format!("{}.{}", node.domain, node.op)
            };
            let attributes = attributes
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect();
            self.resolved.graph.nodes.push(Node {
                name: node.label().into(),
                op,
                opset,
                body: scope.body,
                inputs,
                outputs,
                attributes,
            });
            return Ok(());
        };
        for (output, result) in outputs.into_iter().zip(results) {
            self.resolved.aliases[output] = Some(result);
        }
        Ok(())
    }

    fn constant(&mut self, value: &Attribute) -> Option<Id> {
        match value {
            Attribute::Tensor(value) => Some(*value),
            _ => Some(self.slot(weights::from_attribute(value)?)),
        }
    }

    /// A list of a trained model's, as a slot.
    fn learned(&mut self, name: &str, list: &Attribute) -> Option<Attribute> {
        let slot = weights::from_attribute(list).filter(|slot| !slot.dims.is_empty())?;
        let value = self.slot(slot);
        self.resolved.graph.names[value] = name.into();
        Some(Attribute::Tensor(value))
    }
}
