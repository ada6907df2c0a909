//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/millrace-io/millrace/test/harness"
)

// The embedded broker's store is on the disk that fills up.
func TestWatch_RecoversFromFullDisk(t *testing.T) {
	t.Parallel()
	for _, freeBytes := range []uint64{0, 64 << 10} {
		t.Run(fmt.Sprint(freeBytes), func(t *testing.T) {
			t.Parallel()
			p := newTestPipeline(t, notifyOnlyConfig)
			outputDisk := newFaultDisk(t, p.output)
			daemon := p.startWatch()
			p.writeInput("first.csv", 5)
			p.waitUntilComplete()
			outputDisk.fill(freeBytes, daemon)
			p.writeMixedInputs("full")
			daemon.WaitForLog("the writer stopped, and will try again")
			outputDisk.restore(daemon)
			p.waitUntilComplete()
			daemon.Stop()
		})
	}
}

// faultDisk is a resizable tmpfs for an output. Where mounting is not permitted,
// RLIMIT_FSIZE on the writers simulates a full disk.
type faultDisk struct {
	t       *testing.T
	dir     string
	mounted bool
}

const diskSize = 4 << 30

func newFaultDisk(t *testing.T, dir string) *faultDisk {
	harness.RequireNoError(t, os.Mkdir(dir, 0o777))
	err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", diskSize))
	if err != nil {
		t.Logf("simulating a full disk with RLIMIT_FSIZE; mount: %v", err)
	} else {
		t.Cleanup(func() { harness.RequireNoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	}
	return &faultDisk{t, dir, err == nil}
}

// fill leaves freeBytes of space.
func (d *faultDisk) fill(freeBytes uint64, writers ...*harness.Process) {
	if !d.mounted {
		d.setFileSizeLimit(freeBytes, writers)
		return
	}
	harness.WaitUntil(d.t, func() error { // The resize fails if usage has grown since Statfs.
		var usage unix.Statfs_t
		harness.RequireNoError(d.t, unix.Statfs(d.dir, &usage))
		return d.resize((usage.Blocks-usage.Bfree)*uint64(usage.Bsize) + freeBytes)
	})
}

func (d *faultDisk) restore(writers ...*harness.Process) {
	if d.mounted {
		harness.RequireNoError(d.t, d.resize(diskSize))
	} else {
		d.setFileSizeLimit(unix.RLIM_INFINITY, writers)
	}
}

func (d *faultDisk) resize(size uint64) error {
	return unix.Mount("tmpfs", d.dir, "tmpfs", unix.MS_REMOUNT, fmt.Sprint("size=", size))
}

func (d *faultDisk) setFileSizeLimit(size uint64, writers []*harness.Process) {
	for _, writer := range writers {
		harness.RequireNoError(d.t, unix.Prlimit(writer.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
}
