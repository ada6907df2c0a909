package parquet

import (
	"encoding/binary"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/zstd"
	meta "github.com/parquet-go/parquet-go/format"
)

var (
	compressions = []string{"snappy", "zstd", "gzip", "none"}
	codecs       = map[string]meta.CompressionCodec{
		"snappy": meta.Snappy, "zstd": meta.Zstd, "gzip": meta.Gzip, "none": meta.Uncompressed,
	}

	zstdCodec = zstd.Codec{Level: zstd.SpeedDefault}
	gzipCodec = gzip.Codec{Level: gzip.DefaultCompression}
)

// noStrings is the stringsOffset of a page that has no PLAIN strings.
const noStrings = -1

// compress compresses s.body, which has batch.Padding. plan is nil if no similar pages follow.
func (s *scratch) compress(codec meta.CompressionCodec, plan *snappyPlan, stringsOffset int) (_ []byte, err error) {
	switch codec {
	case meta.Snappy:
		s.compressSnappy(plan, stringsOffset)
	case meta.Zstd:
		s.compressed, err = zstdCodec.Encode(s.compressed, s.body)
	case meta.Gzip:
		s.compressed, err = gzipCodec.Encode(s.compressed, s.body)
	default:
		return s.body, nil
	}
	return s.compressed, err
}

const (
	// minTrialBytes is the smallest page size that is representative enough to choose a plan.
	minTrialBytes = 8 << 10
	// maxSizeFactor is the size increase that is accepted in exchange for faster compression.
	maxSizeFactor = 1.1
	// maxWordsSizeFactor is higher, because the default encoder is slowest on prose.
	maxWordsSizeFactor = 1.13
	literalPlanPages   = 15
	planPages          = 255
)

type snappyMethod uint8

const (
	snappyDefault snappyMethod = iota // s2.EncodeSnappy
	snappyLiteral                     // as one literal
	snappyPrefix                      // one match at the start of each value, and perhaps one at its end
	snappyWords                       // one match at the start of each word
)

// snappyPlan is the fastest method that compressed one page of a column well. Subsequent pages
// reuse it.
type snappyPlan struct {
	method    snappyMethod
	keys      valueKeys
	ratio     float32 // of compressed to plain size, at the trial
	pagesLeft int     // until the next trial
}

func (s *scratch) compressSnappy(plan *snappyPlan, stringsOffset int) {
	current := &snappyPlan{method: snappyDefault}
	if plan != nil && plan.pagesLeft > 0 {
		current = plan
	}
	s.compressed = s.applyPlan(s.compressed, current, stringsOffset)
	if plan == nil || len(s.body) < minTrialBytes {
		return
	}
	ratio := s.getRatio(s.compressed)
	switch {
	case plan.pagesLeft == 0:
		*plan = s.choosePlan(ratio, stringsOffset)
	case plan.method >= snappyPrefix && ratio > plan.ratio*1.15:
		plan.pagesLeft = 0 // the values have changed
	default:
		plan.pagesLeft--
	}
}

func (s *scratch) applyPlan(dst []byte, plan *snappyPlan, stringsOffset int) []byte {
	switch plan.method {
	case snappyLiteral:
		return appendLiteral(binary.AppendUvarint(dst[:0], uint64(len(s.body))), s.body)
	case snappyPrefix:
		return s.snappy.compressValues(dst, s.body, stringsOffset, plan.keys, fastestKernels)
	case snappyWords:
		return s.snappy.compressWords(dst, s.body, fastestKernels)
	default:
		return s2.EncodeSnappy(dst[:cap(dst)], s.body)
	}
}

// choosePlan selects a plan for s.body, which snappyDefault compressed to defaultRatio.
func (s *scratch) choosePlan(defaultRatio float32, stringsOffset int) snappyPlan {
	if defaultRatio > 0.92 {
		return snappyPlan{method: snappyLiteral, pagesLeft: literalPlanPages}
	}
	if stringsOffset == noStrings {
		return snappyPlan{method: snappyDefault, pagesLeft: planPages}
	}
	// Try the faster methods first.
	maxRatio := defaultRatio * maxSizeFactor
	best := s.chooseKeyLength(stringsOffset)
	if best.ratio >= maxRatio {
		best = s.chooseSuffixLength(stringsOffset, best)
	}
	// Without SIMD, snappyWords is no faster than snappyDefault.
	if best.ratio >= maxRatio && fastestKernels != portableKernels {
		best, maxRatio = s.measurePlan(snappyPlan{method: snappyWords}, stringsOffset), defaultRatio*maxWordsSizeFactor
	}
	if best.ratio >= maxRatio {
		return snappyPlan{method: snappyDefault, pagesLeft: planPages}
	}
	return best
}

func (s *scratch) measurePlan(plan snappyPlan, stringsOffset int) snappyPlan {
	s.encoded = s.applyPlan(s.encoded, &plan, stringsOffset)
	plan.ratio, plan.pagesLeft = s.getRatio(s.encoded), planPages
	return plan
}

// chooseKeyLength increases the key length until too few values share a key.
func (s *scratch) chooseKeyLength(stringsOffset int) snappyPlan {
	best := snappyPlan{ratio: 2}
	for keys := (valueKeys{commonPrefix: measureCommonPrefix(s.body[stringsOffset:])}); keys.keyLength <= maxKeyLength; keys.keyLength++ {
		if plan := s.measurePlan(snappyPlan{method: snappyPrefix, keys: keys}, stringsOffset); plan.ratio < best.ratio {
			best = plan
		} else if plan.ratio > best.ratio*1.03 || keys.keyLength > 2 && plan.ratio > 0.98 {
			break
		}
	}
	return best
}

func (s *scratch) chooseSuffixLength(stringsOffset int, best snappyPlan) snappyPlan {
	for keys := best.keys; keys.suffixLength < 6; {
		keys.suffixLength = max(keys.suffixLength+1, 2)
		if plan := s.measurePlan(snappyPlan{method: snappyPrefix, keys: keys}, stringsOffset); plan.ratio < best.ratio {
			best = plan
		}
	}
	return best
}

func (s *scratch) getRatio(compressed []byte) float32 {
	return float32(len(compressed)) / float32(len(s.body))
}
