// Inflate decompresses gzip files on every core and discards the output.
package main

import (
	"io"
	"log"
	"os"
	"runtime"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"
)

func main() {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, path := range os.Args[1:] {
		group.Go(func() error { return decompressFile(path) })
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
}

func decompressFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, reader)
	return err
}
