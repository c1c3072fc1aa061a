//! Names with dots, and subscripts: `table.column.field`, `items[1].sku`.

use sqlparser::ast::{self, AccessExpr, Ident, Subscript};
use sqlparser::tokenizer::Location;

use super::placed;
use super::scalar::Binder;
use crate::error::{Result, refuse};
use crate::expression::Expr;
use crate::function::nested::{element, field};
use crate::syntax::position;

impl Binder<'_> {
    /// The first name is a table if the second is one of its columns, and else a column.
    pub(super) fn path(&mut self, names: &[&Ident], at: Location) -> Result<Expr> {
        let is_column = |table, name| self.scope.resolve(table, name).is_ok();
        let (value, fields) = match *names {
            [] => return refuse(at, "expected a name"),
            [table, name, ref fields @ ..] if is_column(Some(table), name) || !is_column(None, table) => {
                (self.column(Some(table), name)?, fields)
            }
            [name, ref fields @ ..] => (self.column(None, name)?, fields),
        };
        fields.iter().try_fold(value, |row, name| placed(name.span.start, field(row, &name.value)))
    }

    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr], at: Location) -> Result<Expr> {
        let (mut value, chain) = match root {
            ast::Expr::Identifier(first) => {
                let names: Vec<_> = [first].into_iter().chain(chain.iter().map_while(field_name)).collect();
                (self.path(&names, at)?, &chain[names.len() - 1..])
            }
            _ => (self.bind(root)?, chain),
        };
        for step in chain {
            value = match (step, field_name(step)) {
                (_, Some(name)) => placed(name.span.start, field(value, &name.value))?,
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    placed(position(index), element(value, self.bind(index)?, self.zone))?
                }
                _ => {
                    return refuse(
                        at,
                        "reach into a value with .field, [position] or [key]; for a range write ARRAY_SLICE",
                    );
                }
            };
        }
        Ok(value)
    }
}

fn field_name(step: &AccessExpr) -> Option<&Ident> {
    if let AccessExpr::Dot(ast::Expr::Identifier(name)) = step { Some(name) } else { None }
}
