package config

import "fmt"

// Error is a configuration error. Retrying with the same settings cannot succeed.
type Error struct{ Err error }

// Errorf formats an Error.
func Errorf(format string, args ...any) error { return &Error{fmt.Errorf(format, args...)} }

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }
