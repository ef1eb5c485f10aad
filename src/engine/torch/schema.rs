//! Reads an operator's schema, such as `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    Tensor,
    Int,
    Float,
    Bool,
    Scalar,
    Text,
    DType,
    Layout,
    MemoryFormat,
    Device,
    /// A generator, storage or stream.
    Object,
}

#[derive(Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub base: Base,
    /// `Some` for a list: its fixed length, or 0 if any length is allowed.
    pub list: Option<usize>,
    pub is_optional: bool,
    pub has_optional_items: bool,
    /// As the schema spells it.
    pub default: Option<String>,
    pub is_keyword_only: bool,
    pub is_written: bool,
}

#[derive(Debug)]
pub struct Schema {
    /// The name with its overload, such as `aten::add.Tensor`.
    pub name: String,
    /// The parameters as the schema spells them.
    pub signature: String,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Parameter>,
}

impl Parameter {
    /// Whether Python passes this parameter as `out=`.
    pub fn is_out(&self) -> bool {
        self.is_keyword_only && self.is_written
    }

    fn parse(text: &str, is_keyword_only: bool) -> Parameter {
        let (declaration, default) = text.split_once('=').map_or((text, None), |(left, right)| (left, Some(right)));
        // An alias annotation such as `(a -> *)` contains spaces, so it is removed first.
        let (before, after) = declaration.split_once('(').unwrap_or((declaration, ")"));
        let (aliases, after) = after.split_once(')').unwrap_or_default();
        let declaration = format!("{before}{after}");
        let (kind, name) = declaration.split_once(' ').unwrap_or((&declaration, ""));

        let (item, length) = kind.split_once('[').map_or((kind, None), |(item, rest)| (item, rest.split(']').next()));
        Parameter {
            name: name.into(),
            base: match item.trim_end_matches('?') {
                "Tensor" => Base::Tensor,
                "int" | "SymInt" | "DeviceIndex" => Base::Int,
                "float" | "SymFloat" => Base::Float,
                "bool" | "SymBool" => Base::Bool,
                "Scalar" | "complex" => Base::Scalar,
                "str" => Base::Text,
                "ScalarType" => Base::DType,
                "Layout" => Base::Layout,
                "MemoryFormat" => Base::MemoryFormat,
                "Device" => Base::Device,
                _ => Base::Object,
            },
            list: length.map(|length| length.parse().unwrap_or(0)),
            is_optional: kind.ends_with('?'),
            has_optional_items: length.is_some() && item.ends_with('?'),
            default: default.map(Into::into),
            is_keyword_only,
            is_written: aliases.contains('!'),
        }
    }
}

impl Schema {
    pub fn parse(text: &str) -> Option<Schema> {
        let (name, rest) = text.split_once('(')?;
        let (signature, results) = rest.rsplit_once(") -> ")?;
        let results = results.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(results);
        Some(Schema {
            name: name.into(),
            signature: signature.into(),
            parameters: parse_list(signature),
            results: parse_list(results),
        })
    }
}

fn parse_list(text: &str) -> Vec<Parameter> {
    let mut depth = 0;
    let items = text.split(|c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        c == ',' && depth == 0
    });
    let mut is_keyword_only = false;
    let parse = |item: &str| {
        is_keyword_only |= item == "*";
        (item != "*" && !item.is_empty()).then(|| Parameter::parse(item, is_keyword_only))
    };
    items.map(str::trim).filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_defaults_aliases_and_outputs_are_told_apart() {
        let text = "aten::f.out(Tensor(a -> *) self, Tensor?[] at, SymInt[2]? size=[1, 1], *, Tensor(b!) out) -> (Tensor(b!) values, int[])";
        let schema = Schema::parse(text).unwrap();
        let [this, at, size, out] = &schema.parameters[..] else { panic!("{schema:?}") };
        assert_eq!((this.name.as_str(), this.base, this.is_written), ("self", Base::Tensor, false));
        assert!(at.has_optional_items && !at.is_optional && at.list == Some(0));
        assert!(size.is_optional && size.default.is_some() && size.list == Some(2) && size.base == Base::Int);
        assert!(out.is_out() && !size.is_keyword_only);
        assert_eq!(schema.results.iter().map(|result| result.name.as_str()).collect::<Vec<_>>(), ["values", ""]);
    }

    #[test]
    fn an_operator_may_take_and_give_nothing() {
        let schema = Schema::parse("aten::f() -> ()").unwrap();
        assert!(schema.parameters.is_empty() && schema.results.is_empty());
    }
}
