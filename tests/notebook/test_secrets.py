import pytest

from nbpatch.notebook.secrets import mask_secrets, masked_lines

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL"


@pytest.mark.parametrize(
    "line",
    [
        'tokenizer = AutoTokenizer.from_pretrained("bert-base-uncased")',
        'tokenizer.pad_token = "<|endoftext|>"',
        'token = os.environ["HF_TOKEN"]',
        'password = getpass("Password: ")',
        "max_tokens = 6_000_000_000",
        "total_tokens=6000000000000000",
        'sorted(rows, key="validation_loss")',
        'monitor_key = "val_accuracy_top5"',
        "api_key = load_api_key_from_somewhere()",
        "model = hf_hub_download_with_retries(name)",
        "token_embedding = token_embedding_table_v2",
        'url = "https://example.com:8080/a@b"',
    ],
)
def test_ordinary_code_is_left_alone(line):
    assert mask_secrets(line) == line


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *(('use("{}")', prefix + RANDOM) for prefix in ("hf_", "ghp_", "sk-proj-", "AIza", "eyJ")),
        ('use("{}")', "AKIA" + RANDOM[:16].upper()),
        ("!wandb login {}", "0a1b2c3d" * 5),
        ('{{"username": "me", "key": "{}"}}', "0a1b2c3d" * 4),
        ('os.environ["COMET_API_KEY"] = "{}"', RANDOM),
        ("%env AWS_SECRET_ACCESS_KEY={}", f"{RANDOM[:9]}/{RANDOM[9:]}"),
        ('login(auth_token = "{}")', RANDOM),
        ('rf = Roboflow(api_key="{}")', RANDOM[:20]),
        ('API_TOKEN: str = (\n    "{}"\n)', RANDOM),
        ('os.getenv("API_KEY", "{}")', RANDOM),
        ('headers = {{"Authorization": "Bearer {}"}}', RANDOM),
        ("!ngrok config add-authtoken {}", RANDOM),
        ("DB_PASSWORD = '{}'", "hunter"),
        ("!git clone https://me:{}@example.com/repo", "hunter2"),
        ('"""-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----"""', RANDOM),
    ],
)
def test_credentials_are_masked_and_the_lines_stay(template, secret):
    text = template.format(secret)
    masked = mask_secrets(text)
    assert secret[-6:] not in masked
    assert masked.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "secret",
    [
        f'API_TOKEN = (\n\n    "{RANDOM}"\n)',
        f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n{RANDOM}\n{RANDOM}\n-----END PRIVATE KEY-----",
    ],
)
def test_some_lines_are_masked_as_in_the_whole_text(secret):
    text = f"a = 1\nb = 2\n{secret}\nc = 3"
    whole = mask_secrets(text).split("\n")
    assert RANDOM not in "".join(whole)
    for start in range(len(whole)):
        assert masked_lines(text, range(start, start + 1))[start] == whole[start]
