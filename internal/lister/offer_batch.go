package lister

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/pkg/messages"
)

// A listing is offered in batches, so that parsers need not wait for its end.
const (
	maxBatchFiles = 50_000
	maxBatchDelay = 2 * time.Second
)

// offerBatch is files that are offered, packed and published together.
type offerBatch struct {
	*session
	files       []listedFile
	offered     []messages.OfferedFile
	paths       []string
	statHashes  []byte
	granted     []grantedFile // but not published yet
	planVersion int
	started     time.Time
	// checked is the source whose move is being checked, if the batch is only for that.
	checked *messages.Source
}

type listedFile struct {
	infer.File
	writing messages.WriteState
}

func (b *offerBatch) add(ctx context.Context, file infer.File, writing messages.WriteState) error {
	if len(b.files) == 0 {
		b.started = time.Now()
	}
	if size := maxEncodedSize(b.id, file.Source.ID(), file.Path, file.ETag); file.Err == nil && size > b.Broker.MaxPayload() {
		file.ETag = ""
		file.Err = fmt.Errorf("its path and ETag need a task of up to %d bytes: raise the broker's max_payload", size)
	}
	if file.Growing = writing == messages.Growing; file.Growing && !b.Inputs.IsPlainText(file.Path, &file.Source.Settings.ReadOptions) {
		writing = messages.Changing
	}
	b.files = append(b.files, listedFile{file, writing})
	if len(b.files) >= maxBatchFiles || file.Source.Remote && time.Since(b.started) > maxBatchDelay {
		return b.flush(ctx)
	}
	return nil
}

func (b *offerBatch) flush(ctx context.Context) error {
	if len(b.files) == 0 {
		return nil
	}
	defer func() { b.files = b.files[:0] }()
	// Inference goes first, because it may take longer than a token stays valid.
	if err := b.proposeTypes(ctx); err != nil {
		return err
	}
	for files := b.files; len(files) > 0; {
		page := files[:b.countFilesInPage(files)]
		if err := b.offer(ctx, page); err != nil {
			return err
		}
		files = files[len(page):]
	}
	return b.publish(ctx)
}

// proposeTypes infers column types from the batch, if the table has none yet.
func (b *offerBatch) proposeTypes(ctx context.Context) error {
	if b.Infer == nil || b.checked != nil {
		return nil
	}
	request := &messages.PlanRequest{Session: b.id}
	plan, err := requestWriter[messages.Plan](ctx, b.Lister, messages.TopicPlan, request)
	if err != nil || plan.Sampled {
		return err
	}
	var readable []infer.File
	for i := range b.files {
		if file := &b.files[i]; file.Err == nil && file.SkipReason == "" && (file.writing == "" || file.writing == messages.Growing) {
			readable = append(readable, file.File)
		}
	}
	inferred := infer.SampleFiles(ctx, b.Inputs, b.Infer, readable, !plan.NoHivePartitioning)
	fields, traits := schema.SplitColumns(inferred.Inferred)
	request.Proposed, request.ProposedTraits, request.Notes = schema.FormatFields(fields), traits, inferred.Warnings
	_, err = requestWriter[messages.Plan](ctx, b.Lister, messages.TopicPlan, request)
	return err
}

// countFilesInPage returns how many of files fit in one request, and in its response.
func (b *offerBatch) countFilesInPage(files []listedFile) int {
	left := b.Broker.MaxPayload() - maxEncodedSize(b.id, files[0].Source.Root)
	for i := range files {
		file := &files[i]
		if left -= maxEncodedSize(file.Path, file.ETag, file.SkipReason); file.Err != nil {
			left -= maxEncodedSize(file.Err.Error())
		}
		if i > 0 && (left < 0 || file.Source != files[0].Source) {
			return i
		}
	}
	return len(files)
}

// NewOfferedFile converts a listed file to its form in a request.
func NewOfferedFile(file *infer.File) messages.OfferedFile {
	offered := messages.OfferedFile{Path: file.Path, Stat: source.NewStat(&file.Object), SkipReason: file.SkipReason}
	if file.Err != nil {
		offered.Error, offered.Missing = file.Err.Error(), errors.Is(file.Err, source.ErrMissing)
	}
	return offered
}

// offer first sends only hashes, because most files of a large listing are known.
func (b *offerBatch) offer(ctx context.Context, page []listedFile) (err error) {
	if len(page) > 1 && b.checked == nil {
		b.paths, b.statHashes = b.paths[:0], b.statHashes[:0]
		for i := range page {
			file, hash := &page[i], uint64(0)
			if file.Err == nil && file.SkipReason == "" && file.writing == "" {
				hash = contenthash.SumStat(new(source.NewStat(&file.Object)))
			}
			b.paths, b.statHashes = append(b.paths, file.Path), binary.LittleEndian.AppendUint64(b.statHashes, hash)
		}
		if page, err = b.send(ctx, page, &messages.OfferFilesRequest{Paths: b.paths, StatHashes: b.statHashes}); err != nil || len(page) == 0 {
			return err
		}
	}
	b.offered = b.offered[:0]
	for i := range page {
		b.offered = append(b.offered, NewOfferedFile(&page[i].File))
		b.offered[i].Writing = page[i].writing
	}
	_, err = b.send(ctx, page, &messages.OfferFilesRequest{Files: b.offered})
	return err
}

// send completes offer, which describes page, and returns the files that the writer does not know. They reuse page's array.
func (b *offerBatch) send(ctx context.Context, page []listedFile, offer *messages.OfferFilesRequest) (unknown []listedFile, err error) {
	resolved := page[0].Source
	offer.Session, offer.Root, offer.ReadFingerprint = b.id, resolved.Root, resolved.ReadFingerprint
	if b.checked != nil {
		offer.CheckMove, offer.Name = true, b.checked.Name
	}
	// The writer's backlog may be full of files that this batch has not published yet.
	response, err := requestWithRetryHook[messages.OfferFilesResponse](ctx, b.Lister, messages.TopicOfferFiles, offer, func() error { return b.publish(ctx) })
	if err != nil {
		return nil, err
	}
	b.workers = response.Workers
	b.planVersion = response.PlanVersion
	for _, index := range response.Confirm {
		if index >= 0 && index < len(page) {
			b.debouncer.add(&page[index].File)
		}
	}
	if len(response.Files) > cap(b.granted)-len(b.granted) {
		b.granted = slices.Grow(b.granted, max(len(response.Files), len(b.granted)))
	}
	for _, granted := range response.Files {
		switch {
		case granted.Index < 0 || granted.Index >= len(page):
		case b.checked == nil:
			b.granted = append(b.granted, b.newGrantedFile(&page[granted.Index].File, granted.IngestOptions))
		case granted.Prior != nil:
			inspector := identity.Inspector{Decoders: b.Inputs.NewReader()}
			if err := inspector.CountMatch(ctx, resolved.Source, page[granted.Index].Object, granted.Prior.Content, b.checked); err != nil {
				return nil, err
			}
		}
	}
	unknown = page[:0]
	for _, index := range response.Unknown {
		if index >= len(unknown) && index < len(page) {
			unknown = append(unknown, page[index])
		}
	}
	return unknown, nil
}

func (b *offerBatch) newGrantedFile(file *infer.File, terms messages.IngestOptions) grantedFile {
	status := messages.FileStatus{Source: file.Source.ID(), Path: file.Path, Size: file.Size, Modified: file.Modified, ETag: file.ETag, SequentialOnly: file.SequentialOnly}
	granted := grantedFile{FileStatus: status, IngestOptions: terms, cost: file.Size}
	granted.Growing = granted.Growing && b.Inputs.IsPlainText(file.Path, &file.Source.Settings.ReadOptions)
	switch {
	case terms.Probe != nil && terms.Probe.Compared:
		granted.cost = 0
	case file.Size < 0:
		granted.cost = minTaskSize
	case filename.IsPacked(file.Path) || strings.EqualFold(path.Ext(file.Path), ".xlsx"):
		granted.cost *= compressedCostFactor
	default:
		granted.splittable = !terms.NoSplit && terms.Prior == nil && !file.SequentialOnly && b.Inputs.IsSplittable(file.Path, &file.Source.Settings.ReadOptions)
	}
	if file.Source.Remote {
		granted.cost += remoteOpenCost
	} else {
		granted.cost += localOpenCost
	}
	return granted
}

func (b *offerBatch) publish(ctx context.Context) error {
	files := b.granted
	if len(files) == 0 {
		return nil
	}
	b.granted = files[:0]
	task := messages.Task{Session: b.id, PlanVersion: b.planVersion}
	empty, err := json.Marshal(&task)
	if err != nil {
		return err
	}
	size := cmp.Or(b.TaskSize, chooseTaskSize(files, max(b.workers, b.Workers, 1)))
	for _, spec := range packTasks(files, size, b.Broker.MaxPayload()-len(empty)-statusOverhead) {
		task.Range, task.Files = spec.byteRange, task.Files[:0]
		for _, file := range spec.files {
			task.Files = append(task.Files, file.TaskFile)
		}
		if err := b.Broker.PublishTask(ctx, &task); err != nil {
			return err
		}
		b.Counters.Tasks.Add(1)
	}
	return nil
}
