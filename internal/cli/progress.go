package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/millrace-io/millrace/internal/result"
)

const (
	redrawInterval = 200 * time.Millisecond
	barWidth       = 20
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// progressBar redraws one terminal line. Data passed to Write appears above that line. It
// is safe for concurrent use.
type progressBar struct {
	terminal  io.Writer
	startTime time.Time

	mutex        sync.Mutex
	lastDrawTime time.Time
	lineWidth    int // characters currently displayed
}

// newProgressBar draws nothing at first, so that a short run does not flicker.
func newProgressBar(terminal io.Writer) *progressBar {
	now := time.Now()
	return &progressBar{terminal: terminal, startTime: now, lastDrawTime: now}
}

func (b *progressBar) update(progress result.Progress) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if time.Since(b.lastDrawTime) < redrawInterval {
		return
	}
	b.lastDrawTime = time.Now()
	line := fmt.Sprintf("%-*s", b.lineWidth, formatProgressLine(progress, b.lastDrawTime.Sub(b.startTime)))
	if file, ok := b.terminal.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)] // A line that wraps cannot be overwritten.
		}
	}
	b.lineWidth = len(line)
	fmt.Fprint(b.terminal, "\r", line)
}

func (b *progressBar) Write(text []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.lineWidth > 0 {
		fmt.Fprintf(b.terminal, "\r%*s\r", b.lineWidth, "")
		b.lineWidth = 0
	}
	return b.terminal.Write(text)
}

// close erases the line.
func (b *progressBar) close() { _, _ = b.Write(nil) }

func formatProgressLine(progress result.Progress, elapsed time.Duration) string {
	total := max(progress.TotalBytes, progress.Bytes, 1)
	filled := int(barWidth * float64(progress.Bytes) / float64(total))
	rate := float64(progress.Bytes) / elapsed.Seconds()
	line := fmt.Sprintf("[%-*s] %s/%s  %s  %s/s", barWidth, strings.Repeat("=", filled),
		formatBytes(progress.Bytes), formatBytes(progress.TotalBytes), formatCount(progress.Rows, "row"), formatBytes(int64(rate)))
	if progress.Bytes > 0 {
		remaining := time.Duration(float64(total-progress.Bytes) / rate * float64(time.Second))
		line += "  " + remaining.Round(time.Second).String() + " left"
	}
	return line
}
