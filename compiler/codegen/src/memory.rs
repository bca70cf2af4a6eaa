//! Loads and stores as C.

use crate::emitter::{Emitter, Lanes};
use crate::text::{Linear, Operand, c_type, type_at};
use foresee_program::{Access, DType};

impl Emitter<'_> {
    /// An lvalue for the element of `access`, or for a vector of `width` elements from there on.
    pub fn elements(&mut self, access: &Access, width: i64) -> String {
        if self.device.is_some() {
            return format!("b{}[{}]", access.buffer.0, self.position(access));
        }
        let (pointer, at) = self.address(access);
        let vector = type_at(self.nest[access.buffer].dtype, width);
        if width == 1 { format!("{pointer}[{at}]") } else { format!("*({vector} *)({pointer} + {at})") }
    }

    /// An expression for the value of those elements.
    pub fn read(&mut self, access: &Access, width: i64) -> String {
        let dtype = self.nest[access.buffer].dtype;
        if !dtype.is_narrow() {
            return self.elements(access, width);
        }
        let first = self.elements(access, 1);
        self.load_narrow(&first, dtype, width)
    }

    pub fn write(&mut self, access: &Access, width: i64, value: &Operand) {
        let dtype = self.nest[access.buffer].dtype;
        let target = self.elements(access, if dtype.is_narrow() { 1 } else { width });
        self.assign(&target, dtype, width, &value.widened(width));
    }

    fn assign(&mut self, target: &str, dtype: DType, width: i64, value: &str) {
        if dtype.is_narrow() {
            self.store_narrow(target, dtype, width, value)
        } else {
            self.out.line(format!("{target} = {value};"))
        }
    }

    /// An expression for a vector of elements that lie apart.
    pub fn gather(&mut self, access: &Access, lanes: Lanes) -> String {
        let dtype = self.nest[access.buffer].dtype;
        let mut elements = self.each_element(access, lanes);
        if dtype.is_narrow() {
            elements = elements.iter().map(|element| self.load_narrow(element, dtype, 1)).collect();
        }
        format!("({}){{{}}}", type_at(dtype, lanes.width), elements.join(", "))
    }

    pub fn scatter(&mut self, access: &Access, lanes: Lanes, value: &Operand) {
        for (lane, element) in self.each_element(access, lanes).into_iter().enumerate() {
            let pick = if value.width == 1 { String::new() } else { format!("[{lane}]") };
            self.assign(&element, self.nest[access.buffer].dtype, 1, &format!("{}{pick}", value.text));
        }
    }

    /// Each lane's element as a C lvalue.
    fn each_element(&mut self, access: &Access, Lanes { counter, width }: Lanes) -> Vec<String> {
        let computed = std::mem::take(&mut self.computed);
        let first = self.linear(&counter.into());
        let mut element = |lane| {
            self.bind(counter, Linear { constant: first.constant + lane, ..first.clone() });
            self.elements(access, 1)
        };
        let elements = (0..width).map(&mut element).collect();
        self.bind(counter, first);
        self.computed = computed;
        elements
    }

    /// A pointer, and the element's constant distance from it.
    fn address(&mut self, access: &Access) -> (String, i64) {
        let Linear { variable, constant } = self.linear(&access.offset);
        let base = format!("b{}", access.buffer.0);
        if variable.is_empty() {
            return (base, constant);
        }
        let pointer = format!("{} *", c_type(self.nest[access.buffer].dtype));
        (self.out.temporary(&pointer, format!("{base} + ({variable})")), constant)
    }

    /// The element's position in a GPU's buffer, where each virtual thread may have a copy.
    pub fn position(&mut self, access: &Access) -> Linear {
        let mut position = self.linear(&access.offset);
        let mut stride = self.nest[access.buffer].elements;
        for l in self.device.as_ref().map(|device| device.copy_loops[access.buffer.0].clone()).unwrap_or_default() {
            position.add_scaled(&self.linear(&l.counter.into()), stride);
            stride *= l.extent;
        }
        position
    }
}
