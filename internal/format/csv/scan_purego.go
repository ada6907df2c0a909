//go:build !amd64 || purego

package csv

func fastestKernel() kernel { return scanPortable }
