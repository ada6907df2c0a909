"""Row generators for the inputs. Each returns row_count rows drawn from rng."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.random import Generator

type RowGenerator = Callable[[Generator, int], pl.DataFrame]

JANUARY_2013 = 1_356_998_400


def sample_values(rng: Generator, values: Sequence[str | None], row_count: int) -> pl.Series:
    return pl.Series(values).gather(rng.integers(0, len(values), row_count))


def generate_digits(rng: Generator, width: int, limit: int, row_count: int) -> pl.Series:
    return pl.Series(rng.integers(0, limit, row_count)).cast(pl.String).str.zfill(width)


def format_timestamps(seconds: pl.Series) -> pl.Series:
    return (seconds * 1000).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%d %H:%M:%S")


def generate_vocabulary(rng: Generator, letters: str, size: int) -> list[str]:
    return ["".join(rng.choice(list(letters), rng.integers(2, 10))) for _ in range(size)]


def generate_sentences(rng: Generator, words: list[str], min_words: int, max_words: int, row_count: int) -> pl.Series:
    """Draws words by Zipf's law, from a table because numpy's sampler is slow."""
    ranks = (np.minimum(rng.zipf(1.2, 1 << 20), 10**9) % len(words)).astype(np.uint32)
    dictionary = pl.Series(words)
    blocks = []
    for start in range(0, row_count, 100_000):
        block_size = min(100_000, row_count - start)
        drawn = dictionary.gather(ranks[rng.integers(0, len(ranks), block_size * max_words)])
        lengths = pl.lit(pl.Series(rng.integers(min_words, max_words + 1, block_size)))
        blocks.append(drawn.reshape((block_size, max_words)).arr.to_list().list.head(lengths).list.join(" "))
    return pl.concat(blocks)


def generate_students(rng: Generator, row_count: int) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "student_id": generate_digits(rng, 9, 10**8, row_count),
            "hair_color": sample_values(rng, ["black", "brown", "blonde", "red", "grey", "auburn"], row_count),
            "eye_color": sample_values(rng, ["brown", "blue", "green", "hazel", "grey"], row_count),
        }
    )


def generate_taxi_trips(rng: Generator, row_count: int) -> pl.DataFrame:
    def generate_licences(count: int) -> pl.Series:
        return sample_values(rng, [rng.bytes(16).hex().upper() for _ in range(count)], row_count)

    pickup = pl.Series(JANUARY_2013 + rng.integers(0, 30 * 86_400, row_count))
    duration = pl.Series(rng.integers(60, 3600, row_count))
    fare = np.round(2.5 + 2 * rng.gamma(2, 5, row_count)) / 2
    tip = np.round(0.3 * fare * rng.random(row_count), 2)
    return pl.DataFrame(
        {
            "medallion": generate_licences(13_000),
            "hack_license": generate_licences(32_000),
            "vendor_id": sample_values(rng, ["CMT", "VTS"], row_count),
            "pickup_datetime": format_timestamps(pickup),
            "dropoff_datetime": format_timestamps(pickup + duration),
            "passenger_count": rng.integers(1, 7, row_count),
            "trip_time_in_secs": duration,
            "trip_distance": rng.gamma(2, 1.5, row_count).round(2),
            "pickup_longitude": rng.normal(-73.97, 0.04, row_count).round(6),
            "pickup_latitude": rng.normal(40.75, 0.03, row_count).round(6),
            "payment_type": sample_values(rng, ["CRD", "CSH", "NOC", "DIS", None], row_count),
            "fare_amount": fare,
            "tip_amount": tip,
            "total_amount": (fare + tip + 0.5).round(2),
        }
    )


def create_zoned_generator(zones: int) -> RowGenerator:
    """Taxi rows with a last column to partition by, in shuffled order."""
    names = [f"zone{i}" for i in range(zones)]
    return lambda rng, row_count: generate_taxi_trips(rng, row_count).with_columns(
        zone=sample_values(rng, names, row_count)
    )


def group_into_lists(rng: Generator, items: pl.Series, row_count: int) -> pl.Series:
    """Divides items among row_count lists, and truncates each to a random length."""
    max_length = len(items) // row_count
    lengths = pl.lit(pl.Series(rng.integers(0, max_length + 1, row_count)))
    return items.reshape((row_count, max_length)).arr.to_list().list.head(lengths)


def generate_nested_trips(rng: Generator, row_count: int) -> pl.DataFrame:
    """Taxi rows as structs, with a list of strings and a list of structs."""
    tags = sample_values(rng, generate_vocabulary(rng, "etaoinshrdlu", 200), 5 * row_count)
    charges = pl.DataFrame(
        {
            "kind": sample_values(rng, ["toll", "airport", "night", "luggage", None], 3 * row_count),
            "cents": rng.integers(50, 2000, 3 * row_count, dtype=np.int32),
        }
    )
    return generate_taxi_trips(rng, row_count).select(
        "medallion",
        pickup=pl.struct(
            time=pl.col("pickup_datetime").str.to_datetime(), position=pl.struct("pickup_longitude", "pickup_latitude")
        ),
        payment=pl.when(pl.col("payment_type").is_not_null()).then(
            pl.struct("payment_type", "fare_amount", "tip_amount")
        ),
        tags=group_into_lists(rng, tags, row_count),
        charges=group_into_lists(rng, charges.to_struct(), row_count),
    )


def generate_reviews(rng: Generator, row_count: int) -> pl.DataFrame:
    words = generate_vocabulary(rng, "etaoinshrdlucmfwypvbg", 8000)
    words[20:28] = ["well,", '"great"', "end.\nNext", "café", "서울", "naïve,", "東京", '5"']
    return pl.DataFrame(
        {
            "review_id": np.arange(row_count) + rng.integers(10**9),
            "stars": rng.integers(1, 6, row_count),
            "title": generate_sentences(rng, words, 4, 4, row_count),
            "body": generate_sentences(rng, words, 5, 43, row_count),
        }
    )


def generate_wide_rows(rng: Generator, row_count: int) -> pl.DataFrame:
    return pl.DataFrame({f"sensor_{i:03}": rng.normal(i, 1 + i % 7, row_count).round(i % 4) for i in range(200)})


def generate_posts(rng: Generator, row_count: int) -> pl.DataFrame:
    """Short messages with many quotes and emoji."""
    words = generate_vocabulary(rng, "abcdefghijklmnopqrstuvwxyz", 30_000)
    words[2:26:3] = ["😂", '"yes"', "🔥🔥", "ok,", "👍🏽", 'said:"no,', "\n", "🇰🇷"]
    return pl.DataFrame(
        {
            "id": rng.integers(10**17, 10**18, row_count),
            "author": sample_values(rng, generate_vocabulary(rng, "abcdefghijklmnopqrstuvwxyz_", 20_000), row_count),
            "posted": format_timestamps(pl.Series(JANUARY_2013 + np.sort(rng.integers(0, 10**8, row_count)))),
            "text": generate_sentences(rng, words, 3, 30, row_count),
            "link": "https://example.com/p/" + generate_digits(rng, 10, 10**10, row_count),
        }
    )


def generate_survey_answers(rng: Generator, row_count: int) -> pl.DataFrame:
    """150 columns of short answers, many of them null."""
    answers: list[list[str | None]] = [
        ["Yes", "No", None],
        list("12345"),
        [*map(str, range(100)), None],
        ["x", None, None, None],
        ["Never", "Rarely", "Often", "Always", None],
    ]
    return pl.DataFrame({f"q{i}": sample_values(rng, answers[i % len(answers)], row_count) for i in range(150)})


def generate_orders(rng: Generator, row_count: int) -> pl.DataFrame:
    """Shop orders, with accented characters that Latin-1 can encode."""
    names = [word.title() for word in generate_vocabulary(rng, "aabdeeeghiiklmnnoprrssttuéö", 5000)]
    return pl.DataFrame(
        {
            "order_id": np.arange(row_count) + 10**6,
            "customer": sample_values(rng, names, row_count) + " " + sample_values(rng, names, row_count),
            "street": sample_values(rng, names, row_count) + "weg, " + generate_digits(rng, 1, 200, row_count),
            "city": sample_values(rng, names[:400], row_count),
            "postcode": generate_digits(rng, 5, 10**5, row_count),
            "ordered": format_timestamps(pl.Series(JANUARY_2013 + rng.integers(0, 10**8, row_count))).str.head(10),
            "status": sample_values(rng, ["open", "paid", "shipped", "returned"], row_count),
            "quantity": rng.integers(1, 20, row_count),
            "amount": rng.gamma(2, 40, row_count).round(2),
        }
    )
