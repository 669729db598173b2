//! Puts an engine's functions in the order of their names, and drops the names.
//!
//! wasm-bindgen sorts them by size. By name, the instances of one generic function and the functions of one module lie
//! within gzip's window of each other, and call nearby numbers.

use std::convert::Infallible;

use anyhow::Result;
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{CodeSection, FunctionSection, Module};
use wasmparser::{
    CodeSectionReader, CustomSectionReader, FunctionSectionReader, KnownCustom, Name, Parser,
    Payload, TypeRef,
};

pub fn by_name(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::new();
    Order::of(wasm)?.parse_core_module(&mut module, Parser::new(0), wasm)?;
    Ok(module.finish())
}

/// Imported functions come first, and stay where they are.
struct Order {
    imported: usize,
    /// The old index of each function, in the new order.
    old_indices: Vec<usize>,
    /// The reverse.
    new_indices: Vec<u32>,
}

impl Order {
    fn of(wasm: &[u8]) -> Result<Self> {
        let mut imported = 0;
        let mut names = Vec::new();
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        imported += usize::from(matches!(import?.ty, TypeRef::Func(_)));
                    }
                    names.resize(imported, "");
                }
                Payload::FunctionSection(own) => names.resize(imported + own.count() as usize, ""),
                Payload::CustomSection(section) => read_names(&section, &mut names)?,
                _ => {}
            }
        }

        let mut old_indices: Vec<usize> = (0..names.len()).collect();
        old_indices[imported..].sort_by_key(|&index| names[index]);
        let mut new_indices = vec![0; names.len()];
        for (new, &old) in (0..).zip(&old_indices) {
            new_indices[old] = new;
        }
        Ok(Self {
            imported,
            old_indices,
            new_indices,
        })
    }

    /// Takes an entry for each of the module's own functions.
    fn arranged<T: Clone>(
        &self,
        entries: impl IntoIterator<Item = wasmparser::Result<T>>,
    ) -> wasmparser::Result<Vec<T>> {
        let entries = entries.into_iter().collect::<Result<Vec<T>, _>>()?;
        let entry = |old: &usize| entries[old - self.imported].clone();
        Ok(self.old_indices[self.imported..]
            .iter()
            .map(entry)
            .collect())
    }
}

fn read_names<'a>(section: &CustomSectionReader<'a>, names: &mut [&'a str]) -> Result<()> {
    let KnownCustom::Name(subsections) = section.as_known() else {
        return Ok(());
    };
    for subsection in subsections {
        let Name::Function(namings) = subsection? else {
            continue;
        };
        for naming in namings {
            let naming = naming?;
            names[naming.index as usize] = naming.name;
        }
    }
    Ok(())
}

impl Reencode for Order {
    type Error = Infallible;

    fn function_index(&mut self, old: u32) -> Result<u32, reencode::Error> {
        Ok(self.new_indices[old as usize])
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        section: FunctionSectionReader<'_>,
    ) -> Result<(), reencode::Error> {
        for type_index in self.arranged(section)? {
            functions.function(type_index);
        }
        Ok(())
    }

    fn parse_code_section(
        &mut self,
        code: &mut CodeSection,
        section: CodeSectionReader<'_>,
    ) -> Result<(), reencode::Error> {
        for body in self.arranged(section)? {
            self.parse_function_body(code, body)?;
        }
        Ok(())
    }

    fn parse_custom_section(
        &mut self,
        module: &mut Module,
        section: CustomSectionReader<'_>,
    ) -> Result<(), reencode::Error> {
        match section.as_known() {
            KnownCustom::Name(_) => Ok(()),
            _ => utils::parse_custom_section(self, module, section),
        }
    }
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{
        EntityType, ExportKind, ExportSection, Function, ImportSection, NameMap, NameSection,
        TypeSection,
    };

    use super::*;

    /// One import, and three functions that each make one call.
    fn module(callees: [u32; 3], exported: u32, names: Option<[&str; 3]>) -> Vec<u8> {
        let mut types = TypeSection::new();
        types.ty().function([], []);
        let mut imports = ImportSection::new();
        imports.import("env", "z", EntityType::Function(0));
        let mut exports = ExportSection::new();
        exports.export("main", ExportKind::Func, exported);
        let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
        for callee in callees {
            let mut body = Function::new([]);
            body.instructions().call(callee).end();
            functions.function(0);
            code.function(&body);
        }

        let mut module = Module::new();
        module.section(&types).section(&imports).section(&functions);
        module.section(&exports).section(&code);
        if let Some(names) = names {
            let mut map = NameMap::new();
            map.append(0, "z");
            for (index, name) in (1..).zip(names) {
                map.append(index, name);
            }
            let mut section = NameSection::new();
            section.functions(&map);
            module.section(&section);
        }
        module.finish()
    }

    #[test]
    fn calls_and_exports_follow_their_functions() {
        // The export is c, which calls a, which calls b, which calls the import.
        let named = module([2, 3, 0], 1, Some(["c", "a", "b"]));
        assert_eq!(by_name(&named).unwrap(), module([2, 0, 1], 3, None));
    }
}
