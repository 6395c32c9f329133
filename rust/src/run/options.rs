//! A method's own parameters. The method takes those that it knows; any other is an error.

use std::fmt;

use crate::error::{self, Error, Result};

#[derive(Clone, Debug)]
pub enum Value {
    Flag(bool),
    Number(f64),
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    given: Vec<(String, Value)>,
    known: Vec<&'static str>,
}

fn label(name: &str) -> String {
    format!("options['{name}']")
}

impl Options {
    pub fn new(given: Vec<(String, Value)>) -> Self {
        Self { given, known: Vec::new() }
    }

    fn take(&mut self, name: &'static str) -> Option<Value> {
        self.known.push(name);
        let at = self.given.iter().position(|(key, _)| key == name)?;
        Some(self.given.remove(at).1)
    }

    fn number(&mut self, name: &'static str) -> Result<Option<f64>> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::Number(number)) => Ok(Some(number)),
            Some(other) => Err(Error::wrong_type(label(name), "a number", other)),
        }
    }

    pub fn positive(&mut self, name: &'static str) -> Result<Option<f64>> {
        self.number(name)?.map(|value| error::positive(&label(name), value)).transpose()
    }

    pub fn non_negative(&mut self, name: &'static str) -> Result<Option<f64>> {
        self.number(name)?.map(|value| error::non_negative(&label(name), value)).transpose()
    }

    /// A whole number, at least 1.
    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        let Some(value) = self.number(name)? else { return Ok(None) };
        let whole = (1.0..=1e15).contains(&value) && value.fract() == 0.0;
        Ok(Some(error::require(whole, &label(name), "be a whole number from 1 to 1e15", value)?
            as usize))
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::Flag(flag)) => Ok(Some(flag)),
            Some(other) => Err(Error::wrong_type(label(name), "True or False", other)),
        }
    }

    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| matches!(&value, Value::Text(text) if text == word)) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(Error::invalid(label(name), format!("be one of {}", words.join(", ")), value))
            }
        }
    }

    /// Fails if a key was given that nobody took.
    pub fn finish(&self, method: &str) -> Result<()> {
        let Some((key, _)) = self.given.first() else { return Ok(()) };
        let requirement = match self.known.as_slice() {
            [] => format!("be empty for method '{method}'"),
            known => format!("hold only keys of method '{method}' ({})", known.join(", ")),
        };
        Err(Error::invalid("options", requirement, format!("'{key}'")))
    }
}
