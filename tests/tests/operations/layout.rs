//! The gateway's modules import each other only in the order that docs/architecture.md gives.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each module's row in the table, counted from the top.
fn rows() -> HashMap<String, usize> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.split_once("| Module | Job |\n|---|---|\n").unwrap().1;
    let cells = table.lines().map_while(|row| row.split('|').nth(1));
    let modules = cells.enumerate().flat_map(|(row, cell)| {
        cell.split(',')
            .map(move |name| (name.trim().trim_matches('`').to_owned(), row))
    });
    modules.collect()
}

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| source(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|ending| ending == "rs") => {
            fs::read_to_string(path).unwrap()
        }
        Err(_) => String::new(),
    }
}

/// The first name of each path that begins with `crate::`.
fn imports(source: &str) -> Vec<&str> {
    let paths = source
        .split("crate::")
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => Vec::from_iter(group.split('}').next().unwrap().split(',')),
            None => vec![rest],
        });
    let names = paths.filter_map(|path| {
        path.trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
    });
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    let rows = rows();
    let mut checked = 0;
    for entry in fs::read_dir(root().join("gateway/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "main") {
            continue;
        }
        let row = rows
            .get(module)
            .unwrap_or_else(|| panic!("`{module}` is not in the table"));
        for imported in imports(&source(&path)) {
            assert!(
                imported == module || rows[imported] > *row,
                "`{module}` imports `{imported}`"
            );
        }
        checked += 1;
    }
    assert_eq!(checked, rows.len(), "the table names a module that is gone");
}
