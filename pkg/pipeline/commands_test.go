package pipeline

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestRetry_FollowsTableOnChange(t *testing.T) {
	for onChange, expected := range map[string][]string{config.Append: {"n=1", "n=2", "n=3"}, config.Ignore: {"n=1", "n=3"}, config.Replace: {"n=2", "n=3"}} {
		t.Run(onChange, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.OnChange = onChange
			f.writeFile("a.csv", "n\n1\n")
			f.writeFile("same.csv", "n\n3\n")
			f.run()
			f.writeFile("a.csv", "n\n2\n")
			if result := f.retry(Choice{Glob: []string{"*"}}); result.Removed == 0 {
				t.Error("the unchanged file was not ingested again")
			}
			f.assertRows(expected...)
		})
	}
}

func TestRebuild_TriggeredCountsEachFileOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.OnChange = config.Rebuild
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.writeFile("a.csv", "n\n2\n")
	f.writeFile("b.csv", "n\n3\n")
	result := f.run()
	f.assertFiles(result, FileCounts{Done: 2})
	if result.Rows.Written != 2 || result.Removed != 1 || result.Bytes != 8 {
		t.Errorf("%+v", result)
	}
}

func TestRun_RejectsOnChangeMismatchWithDaemon(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.options.clock.Speedup = 4
	watching := f.cfg
	watching.Watch = true
	ctx, stop := context.WithCancel(f.Context())
	ended := make(chan error)
	go func() {
		_, err := Run(ctx, watching, f.options)
		ended <- err
	}()
	for f.loadState().Commit == 0 { // loadState fails at the fixture's deadline.
		time.Sleep(10 * time.Millisecond)
	}
	f.cfg.OnChange = config.Replace
	f.assertRunFails("daemon", "on_change hold")
	stop()
	f.requireNoError(<-ended)
}

func TestRun_HTTPWithoutValidatorsToS3(t *testing.T) {
	f := newFixture(t)
	bucket := storagetest.StartS3(t, storagetest.S3Options{})
	storagetest.UseS3(t, bucket.URL)
	server := storagetest.StartHTTP(t, f.sourceDir, storagetest.HTTPOptions{NoRanges: true, NoHead: true, NoLength: true, NoValidators: true, Index: storagetest.Python})
	f.cfg.Sources = []Source{{Path: strings.Replace(server.URL, "://", "://bob:hunter2@", 1) + "/"}}
	f.cfg.Output.Path = "s3://" + storagetest.Bucket + "/table"
	f.writeFile("a.csv", "n,m\n1,2\n7,12")
	f.writeFile("b.csv", "n,m\n3,4\n")
	f.run()
	f.assertFiles(f.run(), FileCounts{Unchanged: 2})
	f.writeFile("a.csv", "n,m\n1,2\n7,1234\n")
	f.writeFile("b.csv", "n,m\n5,6\n")
	f.assertFiles(f.run(), FileCounts{Done: 1, Held: 1})
	f.requireResult(Replay(f.Context(), f.cfg, Choice{}, nil, Options{}))
	f.assertRows("n=1 m=2", "n=7 m=1234", "n=3 m=4")
	f.retry(Choice{Paths: []string{"b.csv"}, OnChange: config.Append})
	if result := f.requireResult(Compact(f.Context(), Config{Output: f.cfg.Output}, Options{})); result.Table.Parts != 1 {
		t.Errorf("%d parts", result.Table.Parts)
	}
	f.assertFiles(f.run(), FileCounts{Unchanged: 2})
	f.assertRows("n=1 m=2", "n=7 m=1234", "n=3 m=4", "n=5 m=6")
	for key, data := range bucket.Objects() {
		if strings.Contains(string(data), "hunter2") {
			t.Errorf("%s holds the password", key)
		}
	}
}
