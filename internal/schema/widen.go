package schema

import "slices"

// integerDigits is the precision of a decimal that holds every Int. It is the same for
// all widths, so that the result of several Widen calls does not depend on their order.
const integerDigits = 20

// Widen returns the narrowest type that represents the values of both a and b. If
// MayBeInexact is true for a conversion to it, the values must be checked.
func Widen(a, b Type) (wider Type, ok bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a == b || b.Kind == Null:
		return a, true
	case a.Kind == Null:
		return b, true
	case a.Kind == b.Kind:
		return widenSameKind(a, b)
	case a.Kind == String && b.Kind == JSON:
		return a, true
	case a.Kind == Int && b.Kind == Float, a.Kind == Float && b.Kind == Decimal && b.Scale == 0:
		return Type{Kind: Float}, true
	case a.Kind == Int && b.Kind == Decimal:
		return widenDecimals(Type{Kind: Decimal, Precision: integerDigits}, b), true
	case a.Kind == Date && b.Kind == Timestamp:
		return b, b.Naive
	}
	return Type{}, false
}

// WidenInferred is Widen for types that were inferred from text in UTC, where a date
// is also a timestamp.
func WidenInferred(a, b Type) (wider Type, ok bool) {
	if a.Kind == Date && b.Kind == Timestamp {
		return b, true
	}
	return Widen(a, b)
}

func widenSameKind(a, b Type) (wider Type, ok bool) {
	switch a.Kind {
	case Int:
		return widenIntegers(a, b), true
	case Decimal:
		return widenDecimals(a, b), true
	case Timestamp, Time, Duration:
		if b.Unit.Duration() < a.Unit.Duration() {
			a.Unit = b.Unit
		}
		return a, a.Naive == b.Naive
	case List, Struct, Map:
		return widenChildren(a, b)
	}
	return Type{Kind: a.Kind}, true // a Float or a Binary
}

func widenIntegers(a, b Type) Type {
	if a.Unsigned && !b.Unsigned {
		a, b = b, a
	}
	bits := b.BitWidth()
	if a.Unsigned != b.Unsigned {
		bits *= 2
	}
	if bits = max(bits, a.BitWidth()); bits > 64 {
		return Type{Kind: Decimal, Precision: integerDigits}
	}
	return Type{Kind: Int, Bits: uint8(bits % 64), Unsigned: a.Unsigned}
}

func widenDecimals(a, b Type) Type {
	scale := max(a.Scale, b.Scale)
	return Type{Kind: Decimal, Precision: min(max(a.Precision-a.Scale, b.Precision-b.Scale)+scale, MaxDecimal), Scale: scale}
}

// widenChildren keeps the order of a's fields, and appends those that only b has. Names match only
// exactly, because a type keeps no record of spellings that a later file might show to differ.
func widenChildren(a, b Type) (wider Type, ok bool) {
	fields, names := slices.Clone(a.Children()), NewNameIndex(a.Children())
	for _, child := range b.Children() {
		if target := names.FindExact(child.Name); target < 0 {
			fields = append(fields, child)
		} else if fields[target].Type, ok = Widen(fields[target].Type, child.Type); !ok {
			return Type{}, false
		}
	}
	return newNested(a.Kind, fields), true
}

// WidensTo reports whether to is t, or a result of widening it.
func (t Type) WidensTo(to Type) bool {
	wider, ok := Widen(to, t)
	return ok && wider == to || t.Kind == Date && to.Kind == Timestamp
}

// MayBeInexact reports whether a value of from may have no equal in to, which from WidensTo.
func MayBeInexact(from, to Type) bool {
	switch {
	case from == to || from.Kind == Null:
		return false
	case from.IsNested():
		for i, target := range MatchFields(from.Children(), to.Children()) {
			if MayBeInexact(from.Children()[i].Type, to.Children()[target].Type) {
				return true
			}
		}
		return false
	case to.Kind == Float:
		return from.Kind != Float && from.Bits == 0
	case to.Kind == Decimal:
		return to.Precision == MaxDecimal
	}
	return to.Kind == Timestamp || to.Kind == Duration
}
