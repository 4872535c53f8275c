"""Public sets of documents and questions, read from a folder of their repositories' checkouts."""

import csv
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


@dataclass
class QuestionSet:
    documents: dict[str, str] = field(default_factory=dict)
    """Each file's text, by its name."""
    questions: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The files that answer each question."""
    requests: list[str] = field(default_factory=list)
    """Off-topic: what people ask a voice assistant."""
    trivia: list[str] = field(default_factory=list)
    """Off-topic: questions about Wikipedia articles."""


def read_json(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_bytes())


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def off_topic(data: Path, split: str) -> QuestionSet:
    """Requests from CLINC150, whose `val` is for tuning and `test` is not, and XQuAD's trivia."""
    splits = read_json(data / "oos-eval/data/data_full.json")
    articles = read_json(data / "xquad/xquad.en.json")["data"]
    return QuestionSet(
        requests=[text for text, _ in splits[split] + splits[f"oos_{split}"]],
        trivia=[part["qas"][0]["question"] for each in articles for part in each["paragraphs"]],
    )


def chinese_trivia(data: Path) -> list[str]:
    articles = read_json(data / "cmrc2018/squad-style-data/cmrc2018_dev.json")["data"]
    return [article["paragraphs"][0]["qas"][0]["question"] for article in articles]


def xquad(languages: tuple[str, ...], data: Path) -> QuestionSet:
    """With two languages, articles alternate, and each question is asked in the other one."""
    editions = [read_json(data / f"xquad/xquad.{name}.json")["data"] for name in languages]
    found = QuestionSet(requests=off_topic(data, "val").requests, trivia=chinese_trivia(data))
    for a, articles in enumerate(zip(*editions, strict=True)):
        written, asked = (articles[(a + n) % len(articles)]["paragraphs"] for n in (0, 1))
        for p, (paragraph, questions) in enumerate(zip(written, asked, strict=True)):
            found.documents[f"{a}-{p}.txt"] = paragraph["context"]
            for question in questions["qas"]:
                found.questions[question["question"]].add(f"{a}-{p}.txt")
    return found


def covid_faq(data: Path) -> QuestionSet:
    """A file holds an answer without its question."""
    found, names = off_topic(data, "val"), defaultdict(set)
    for n, entry in enumerate(read_csv(data / "COVID-QA/data/faqs/faq_covidbert.csv")):
        found.documents[f"{n}.txt"] = entry["answer"]
        names[entry["question"].strip()].add(f"{n}.txt")
    for pair in read_csv(data / "COVID-QA/data/eval_question_similarity_en.csv"):
        if pair["similar"] == "1":
            found.questions[pair["question_2"]] |= names[pair["question_1"].strip()]
    return found


def covid_chat(data: Path) -> QuestionSet:
    """A file holds an answer without its question."""
    found = off_topic(data, "val")
    names: dict[str, str] = {}
    for pair in read_json(data / "BERT-FAQ/data/CovidFAQ/query_answer_pairs.json"):
        name = names.setdefault(pair["answer"], f"{len(names)}.txt")
        found.documents[name] = pair["answer"]
        if pair["query_type"] == "user_query":
            found.questions[pair["question"]].add(name)
    return found


def aws(data: Path) -> QuestionSet:
    """The pages that answer a question, and one whole guide."""
    found = off_topic(data, "val")
    pages = data / "aws-documentation/documents"
    guide = pages / "amazon-forecast-developer-guide/doc_source"
    names = {f"{guide.parent.name}/{path.name}" for path in guide.glob("*.md")}
    for row in read_csv(data / "aws-documentation/QA_true.csv"):
        found.questions[row["Question"]].add(row["Document_True"].strip())
    for name in names.union(*found.questions.values()):
        found.documents[name] = (pages / name.replace("/", "/doc_source/")).read_text("utf-8")
    return found


def stackfaq(layout: Callable[[str, list[str]], list[str]], data: Path) -> QuestionSet:
    """`layout` makes a thread's files of its title and answers. The questions reword the title."""
    found = off_topic(data, "test")
    threads = read_json(data / "BERT-FAQ/data/StackFAQ/stackExchange-FAQ.json")["root"]["qapair"]
    for t, thread in enumerate(threads):
        answers = thread["answer"] if isinstance(thread["answer"], list) else [thread["answer"]]
        texts = layout(thread["question"], answers)
        files = {f"{t}-{n}.txt": text for n, text in enumerate(texts)}
        found.documents |= files
        for question in thread["rephr"]:
            if question and question != "*":
                found.questions[question].update(files)
    return found


def api_docs(data: Path) -> QuestionSet:
    """The set has sections, which are joined into their pages again."""
    folder = data / "anthropic-cookbook/skills/retrieval_augmented_generation"
    found = off_topic(data, "test")

    def page(link: str) -> str:
        return link.partition("#")[0].partition("/en/")[2] + ".md"

    for section in read_json(folder / "data/anthropic_docs.json"):
        name, heading = page(section["chunk_link"]), section["chunk_heading"]
        text = f"## {heading}\n\n{section['text'].removeprefix(heading).strip()}\n\n"
        found.documents[name] = found.documents.get(name, "") + text
    for row in read_json(folder / "evaluation/docs_evaluation_dataset.json"):
        found.questions[row["question"]].update(map(page, row["correct_chunks"]))
    return found


SETS: dict[str, Callable[[Path], QuestionSet]] = {
    "xquad-en": partial(xquad, ("en",)),
    "xquad-zh": partial(xquad, ("zh",)),
    "xquad-mixed": partial(xquad, ("en", "zh")),
    "covid-faq": covid_faq,
    "covid-chat": covid_chat,
    "aws": aws,
    "stackfaq": partial(stackfaq, lambda title, answers: ["\n\n".join(answers)]),
    "stackfaq-titled": partial(stackfaq, lambda title, answers: ["\n\n".join([title, *answers])]),
    "stackfaq-split": partial(stackfaq, lambda title, answers: answers),
    "stackfaq-first": partial(stackfaq, lambda title, answers: answers[:1]),
    "api-docs": api_docs,
}
